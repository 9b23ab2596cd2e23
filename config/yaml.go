package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
)

var (
	// YAML indents with spaces alone. Tabs, and the no-break spaces of text copied
	// from a page, look the same, so the parser's complaint would puzzle.
	oddIndent = regexp.MustCompile(`^ *[\t\x{a0}][\s\x{a0}]*[^\s\x{a0}#]`)
	// YAML allows tabs on a line that is blank or a comment, but the parser does not.
	idleIndent = regexp.MustCompile(`(?m)^ *\t[ \t]*(#|$)`)
	// Some of the parser's messages quote the file.
	quotation  = regexp.MustCompile(`:? "(?:[^"\\]|\\.)*"`)
	jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$`)
)

// Inside braces the parser ends a key at any colon, so that {enum: [a:b]} holds a
// mapping and [http://a:3000] does too. Colons inside a word are hidden from it
// behind a code point that Unicode keeps out of all text.
const hiddenColon = "\ufdd0"

var wordWithColon = regexp.MustCompile(`[^\s"',\[\]{}]+:[^\s"',\[\]{}:]`)

func hideColons(word string) string { return strings.ReplaceAll(word, ":", hiddenColon) }

type yamlReader struct {
	source  string
	lines   []string
	anchors map[string]*node
}

// parseYAML reads the syntax tree and not the library's decoder, which rounds 1.5 to
// an integer, skips a second document, and quotes the file, secrets too, in errors.
func parseYAML(source, text string) (*node, error) {
	r := &yamlReader{source: source, lines: strings.Split(text, "\n"), anchors: map[string]*node{}}
	text = wordWithColon.ReplaceAllStringFunc(idleIndent.ReplaceAllString(text, "$1"), hideColons)
	file, err := parser.ParseBytes([]byte(text), 0)
	if err != nil {
		return nil, r.syntaxError(err)
	}
	root := &node{at: place{source, 1}}
	for _, doc := range file.Docs {
		if doc.Body == nil || doc.Body.Type() == ast.DirectiveType {
			continue
		}
		if root.kind != null {
			return nil, r.place(doc.Body).errorf("a second YAML document begins here; remove the --- above it")
		}
		if root, err = r.value(doc.Body); err != nil {
			return nil, err
		}
	}
	return root, nil
}

func (r *yamlReader) syntaxError(err error) error {
	syntax, ok := errors.AsType[yaml.Error](err)
	if !ok || syntax.GetToken() == nil {
		return place{source: r.source}.errorf("not valid YAML")
	}
	at := place{r.source, syntax.GetToken().Position.Line}
	if err := r.checkIndent(at); err != nil {
		return err
	}
	// The parser complains on the line of a colon that has one after it, or on the next.
	for line := max(at.line-1, 1); line <= min(at.line, len(r.lines)); line++ {
		if strings.Contains(r.lines[line-1], ":\u00a0") {
			return place{r.source, line}.errorf("a no-break space follows the colon; YAML needs a plain one")
		}
	}
	message := strings.Join(strings.Fields(quotation.ReplaceAllString(syntax.GetMessage(), "")), " ")
	return at.errorf("not valid YAML: %s; check the indentation, and quote a value that holds punctuation", message)
}

func (r *yamlReader) checkIndent(at place) error {
	if at.line >= 1 && at.line <= len(r.lines) && oddIndent.MatchString(r.lines[at.line-1]) {
		return at.errorf("the line is indented with a tab or a no-break space; YAML needs plain spaces")
	}
	return nil
}

func (r *yamlReader) place(n ast.Node) place { return place{r.source, n.GetToken().Position.Line} }

func (r *yamlReader) value(in ast.Node) (*node, error) {
	n := &node{kind: scalar, at: r.place(in), text: in.GetToken().Value}
	switch in := in.(type) {
	case *ast.NullNode:
		n.kind = null
	case *ast.LiteralNode:
		n.text = in.Value.Value
	case *ast.StringNode:
		n.text = in.Value
		// The parser takes 1e3, and integers beyond 64 bits, for text.
		if jsonNumber.MatchString(strings.TrimSpace(in.Token.Origin)) {
			n.literal = n.text
		}
	case *ast.BoolNode, *ast.IntegerNode, *ast.FloatNode:
		if n.literal = n.text; !jsonNumber.MatchString(n.text) {
			n.literal = fmt.Sprint(in.(ast.ScalarNode).GetValue())
		}
	case *ast.InfinityNode, *ast.NanNode:
	case *ast.AnchorNode:
		value, err := r.value(in.Value)
		if err == nil && value.kind == null {
			return nil, n.at.errorf("the anchor has no value; quote a value that starts with &")
		}
		r.anchors[in.Name.GetToken().Value] = value
		return value, err
	case *ast.AliasNode:
		if value := r.anchors[in.Value.GetToken().Value]; value != nil {
			return value, nil
		}
		return nil, n.at.errorf("the alias has no anchor above it; quote a value that starts with *")
	case *ast.SequenceNode:
		n.kind = list
		for _, value := range in.Values {
			item, err := r.value(value)
			if err != nil {
				return nil, err
			}
			n.items = append(n.items, item)
		}
	case *ast.MappingNode:
		n.kind = mapping
		return n, r.members(n, in)
	case *ast.TagNode:
		if n.text != "!!str" {
			return nil, n.at.errorf("YAML tags are not read; quote a value that starts with !")
		}
		value, err := r.value(in.Value)
		if err != nil {
			return nil, err
		}
		n.text = value.text
	default:
		return nil, n.at.errorf("this form of YAML is not read; write plain keys and values")
	}
	n.text = strings.ReplaceAll(n.text, hiddenColon, ":")
	return n, nil
}

func (r *yamlReader) members(n *node, in *ast.MappingNode) error {
	var merged []member
	for _, pair := range in.Values {
		value, err := r.value(pair.Value)
		if err != nil {
			return err
		}
		if pair.Key.IsMergeKey() {
			for _, base := range append([]*node{value}, value.items...) {
				merged = append(merged, base.members...)
			}
			if value.kind != mapping && value.kind != list {
				return r.place(pair.Key).errorf("<< needs an alias of a mapping")
			}
			continue
		}
		key, err := r.value(pair.Key)
		if err != nil {
			return err
		}
		if !in.IsFlowStyle {
			if err := r.checkIndent(key.at); err != nil {
				return err
			}
		}
		// In braces, a missing space or a comma makes a key of a value, which may be a secret.
		if in.IsFlowStyle && pair.Value.Type() == ast.NullType && pair.Start.Value != ":" {
			return key.at.errorf("a key has no value; put a space after each colon, and quote a value that holds a comma")
		}
		n.members = append(n.members, member{key.text, key.at, value})
	}
	for _, m := range merged {
		if !slices.ContainsFunc(n.members, func(own member) bool { return own.key == m.key }) {
			n.members = append(n.members, m)
		}
	}
	return nil
}
