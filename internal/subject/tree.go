package subject

import (
	"iter"
	"strings"
)

// TreeNodeBytes is about what one token takes in a [Tree], without its text.
const TreeNodeBytes = 96

// Tree is a set of subjects, or a set of patterns, indexed by token. The zero value is
// empty. As with a Go map, members may be added and removed while it is ranged over.
type Tree struct{ root node }

type node struct {
	token string
	// member is the member that ends at this node, or empty.
	member string
	// first and others are the children. A map takes several times the memory of a node, and most nodes have one child.
	first  *node
	others map[string]*node
}

// TreeTokens splits a member into its path in a tree. No pattern can tell apart the
// tokens after the first MaxPatternTokens, so they count as one.
func TreeTokens(member string) []string { return strings.SplitN(member, ".", MaxPatternTokens+1) }

// Add adds a member, which is not empty.
func (t *Tree) Add(member string) {
	n := &t.root
	for _, token := range TreeTokens(member) {
		child := n.child(token)
		if child == nil {
			child = &node{token: strings.Clone(token)} // The node may outlive this member.
			n.attach(child)
		}
		n = child
	}
	n.member = member
}

// Remove removes a member, if the tree has it.
func (t *Tree) Remove(member string) { t.root.remove(TreeTokens(member)) }

// Empty reports whether the tree has no member.
func (t *Tree) Empty() bool { return t.root.unused() }

// Covering ranges over the patterns in the tree that cover a filter, as filters of its topic. The tree may be nil.
func (t *Tree) Covering(f Filter) iter.Seq[Filter] {
	return func(yield func(Filter) bool) {
		if t == nil {
			return
		}
		for member := range t.Patterns(f.Subject) {
			if pattern := (Filter{Topic: f.Topic, Subject: member, Pattern: true}); pattern.Covers(f) && !yield(pattern) {
				return
			}
		}
	}
}

// Patterns ranges over the patterns in the tree that match a subject.
func (t *Tree) Patterns(subject string) iter.Seq[string] {
	return func(yield func(string) bool) { t.root.patterns(subject, yield) }
}

// Subjects ranges over the subjects in the tree that a pattern matches.
func (t *Tree) Subjects(pattern string) iter.Seq[string] {
	return func(yield func(string) bool) { t.root.subjects(pattern, yield) }
}

func (n *node) child(token string) *node {
	if n.first != nil && n.first.token == token {
		return n.first
	}
	return n.others[token]
}

func (n *node) children(yield func(*node) bool) {
	if n.first != nil && !yield(n.first) {
		return
	}
	for _, child := range n.others {
		if !yield(child) {
			return
		}
	}
}

func (n *node) attach(child *node) {
	switch {
	case n.first == nil:
		n.first = child
	case n.others == nil:
		n.others = map[string]*node{child.token: child}
	default:
		n.others[child.token] = child
	}
}

func (n *node) unused() bool { return n.member == "" && n.first == nil && len(n.others) == 0 }

func (n *node) remove(tokens []string) {
	if len(tokens) == 0 {
		n.member = ""
		return
	}
	child := n.child(tokens[0])
	if child == nil {
		return
	}
	switch child.remove(tokens[1:]); {
	case !child.unused(): // It is still part of another member.
	case child == n.first:
		n.first = nil
	case len(n.others) == 1:
		n.others = nil
	default:
		delete(n.others, child.token)
	}
}

// patterns yields the members from n on that match the rest of a subject. Like subjects,
// it accepts a nil node, and returns false once yield has.
func (n *node) patterns(rest string, yield func(string) bool) bool {
	if n == nil {
		return true
	}
	if rest == "" {
		return n.member == "" || yield(n.member)
	}
	token, rest, _ := strings.Cut(rest, ".")
	return n.child(">").patterns("", yield) && n.child("*").patterns(rest, yield) &&
		(isWildcard(token) || n.child(token).patterns(rest, yield))
}

// subjects yields the members from n on that the rest of a pattern matches.
func (n *node) subjects(rest string, yield func(string) bool) bool {
	if n == nil {
		return true
	}
	if rest == "" {
		return n.member == "" || yield(n.member)
	}
	token, rest, _ := strings.Cut(rest, ".")
	if !isWildcard(token) {
		return n.child(token).subjects(rest, yield)
	}
	for child := range n.children {
		if !child.subjects(rest, yield) || token == ">" && !child.subjects(">", yield) {
			return false
		}
	}
	return true
}
