package config

import (
	"encoding/json"
	"errors"
	"iter"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

var (
	// Tabs, and the no-break spaces of text copied from a web page, look like the plain
	// spaces that YAML needs, so the error names them.
	wrongIndent = regexp.MustCompile(`^ *[\t\x{a0}][\s\x{a0}]*([^\s\x{a0}#]|$)`)
	// A line of text in which no colon ends a key.
	lacksColon = regexp.MustCompile(`^ *[^\s:#]([^:]|:\S)*$`)
	// The parts of a JSON text that respellForYAML rewrites.
	stringOrTab = regexp.MustCompile(`"([^"\\]|\\.)*"|\t`)
)

// document is the text of a file or a variable.
type document struct {
	source string
	lines  []string
	// anchored holds the anchored nodes that expand has finished.
	anchored map[*yaml.Node]bool
}

// parse reads one YAML or JSON document. The nodes have no aliases and no merge keys,
// and each key is a scalar that occurs once.
func parse(source, text string) (*yaml.Node, error) {
	if json.Valid([]byte(text)) {
		text = stringOrTab.ReplaceAllStringFunc(text, respellForYAML)
	}
	d := &document{source: source, lines: strings.Split(text, "\n"), anchored: map[*yaml.Node]bool{}}
	var documents []yaml.Node
	if err := yaml.Load([]byte(text), &documents, yaml.WithAllDocuments()); err != nil {
		return nil, d.syntaxError(text, err)
	}
	root := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Line: 1}
	for _, document := range documents {
		n, err := d.expand(document.Content[0])
		switch {
		case err != nil:
			return nil, err
		case isNull(root):
			root = n
		case !isNull(n):
			return nil, d.at(n).errorf("a second YAML document begins here; remove the --- above it")
		}
	}
	return root, nil
}

// respellForYAML rewrites a tab or a string of a JSON text, which YAML may not accept. JSON allows a tab
// anywhere between values, so a tab becomes a space. JSON has escapes that YAML lacks, such as a
// surrogate pair for an emoji, so a string is quoted again with Go's escapes, which YAML knows.
func respellForYAML(token string) string {
	var text string
	if json.Unmarshal([]byte(token), &text) != nil {
		return " "
	}
	return strconv.QuoteToASCII(text)
}

func isNull(n *yaml.Node) bool { return n.Tag == "!!null" }

// members yields the keys and values of a mapping, and nothing for any other node.
func members(n *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
			if !yield(n.Content[i], n.Content[i+1]) {
				return
			}
		}
	}
}

func (d *document) at(n *yaml.Node) place { return place{d.source, n.Line} }

func (d *document) line(number int) string {
	if number < 1 || number > len(d.lines) {
		return ""
	}
	return d.lines[number-1]
}

const unknownAlias = "the alias has no anchor above it; quote a value that starts with *"

// expand replaces the aliases and merge keys within n. It refuses tags other than !!str, and
// anchors with no value. YAML allows those, but each is more likely an unquoted password that starts
// with ! or &, which would otherwise be cut short.
func (d *document) expand(n *yaml.Node) (_ *yaml.Node, err error) {
	switch {
	case n.Style&yaml.TaggedStyle != 0 && n.Tag != "!!str":
		return nil, d.at(n).errorf("YAML tags are not read; quote a value that starts with !")
	case n.Anchor != "" && isNull(n):
		return nil, d.at(n).errorf("the anchor has no value; quote a value that starts with &")
	case n.Kind == yaml.AliasNode && !d.anchored[n.Alias]:
		return nil, d.at(n).errorf(unknownAlias)
	case n.Kind == yaml.AliasNode:
		return n.Alias, nil
	}
	for i, child := range n.Content {
		if n.Content[i], err = d.expand(child); err != nil {
			return nil, err
		}
	}
	if n.Kind == yaml.MappingNode {
		err = d.merge(n)
	}
	if n.Anchor != "" {
		d.anchored[n] = true
	}
	return n, err
}

// merge leaves a mapping with its own keys, followed by those that it takes with <<.
func (d *document) merge(n *yaml.Node) error {
	var content, bases []*yaml.Node
	lineOf := map[string]int{}
	for key, value := range members(n) {
		switch err := d.checkKey(n, key, value); {
		case err != nil:
			return err
		case key.Tag == "!!merge" && value.Kind == yaml.MappingNode:
			bases = append(bases, value)
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			bases = append(bases, value.Content...)
		case key.Tag == "!!merge":
			return d.at(key).errorf("<< needs an alias of a mapping")
		case lineOf[key.Value] != 0:
			return d.at(key).errorf("the key is already defined on line %d; keep one", lineOf[key.Value])
		default:
			content, lineOf[key.Value] = append(content, key, value), key.Line
		}
	}
	for _, base := range bases {
		for key, value := range members(base) {
			if lineOf[key.Value] == 0 {
				content, lineOf[key.Value] = append(content, key, value), key.Line
			}
		}
	}
	n.Content = content
	return nil
}

func (d *document) checkKey(mapping, key, value *yaml.Node) error {
	switch {
	case key.Kind != yaml.ScalarNode:
		return d.at(key).errorf("a key must be plain text; quote a value that starts with [ or {")
	case mapping.Style&yaml.FlowStyle == 0:
		return d.checkIndent(d.at(key))
	case isNull(value) && value.Value == "" && !d.followsColon(value):
		// In braces, a missing space or a stray comma turns a value, which may be a secret, into a key.
		return d.at(key).errorf("a key has no value; put a space after each colon, and quote a value that holds a comma")
	}
	return nil
}

// followsColon tells the empty value of {a: } from that of {a}.
func (d *document) followsColon(n *yaml.Node) bool {
	line := []rune(d.line(n.Line))
	return strings.HasSuffix(strings.TrimSpace(string(line[:min(n.Column-1, len(line))])), ":")
}

func (d *document) checkIndent(at place) error {
	if wrongIndent.MatchString(d.line(at.line)) {
		return at.errorf("the line is indented with a tab or a no-break space; YAML needs plain spaces")
	}
	return nil
}

// syntaxError rewrites the parser's error to give the line that must change. It names any cause that
// an editor does not show, such as a tab.
func (d *document) syntaxError(text string, err error) error {
	syntax, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return place{source: d.source}.errorf("not valid YAML")
	}
	at := place{d.source, syntax.Mark.Line}
	switch syntax.Stage {
	case yaml.ComposerStage:
		return at.errorf(unknownAlias) // The library's message repeats the name, which may be a secret.
	case yaml.ReaderStage:
		at.line = lineAt(text, syntax.Mark.Index)
		return at.errorf("the line holds a control character; remove it")
	}
	switch err := d.checkIndent(at); {
	case err != nil:
		return err
	case strings.HasPrefix(d.line(at.line), "%YAML"):
		return at.errorf("the %%YAML line names a version that is not read; remove the line")
	case strings.Contains(syntax.Message, "Unicode character escape"):
		return at.errorf(`the escape is no character; YAML writes an emoji as itself or as one escape, such as \U0001F600`)
	}
	// The parser notices an unfinished key, quote or bracket only on a later line, and its context says where
	// that began. The start of a block is no such clue, as it may lie far above the mistake.
	if syntax.ContextMark.Line > 0 && !strings.Contains(syntax.ContextMsg, "block") {
		at.line = syntax.ContextMark.Line
	} else if strings.HasPrefix(syntax.Message, "mapping values") && lacksColon.MatchString(d.line(at.line-1)) {
		if key, _, _ := strings.Cut(d.line(at.line), ":"); syntax.Mark.Column == len(key)+1 {
			at.line-- // The parser took the line above for the start of this key.
		}
	}
	for _, line := range []int{at.line - 1, at.line} {
		if strings.Contains(d.line(line), ":\u00a0") {
			return place{d.source, line}.errorf("a no-break space follows the colon; YAML needs a plain one")
		}
	}
	return at.errorf("not valid YAML: %s; check the indentation, and quote a value that holds punctuation", syntax.Message)
}
