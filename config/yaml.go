package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
)

var (
	// Tabs, and the no-break spaces of text copied from a web page, look like the plain
	// spaces that YAML needs, so the error names them.
	wrongIndent = regexp.MustCompile(`^ *[\t\x{a0}][\s\x{a0}]*[^\s\x{a0}#]`)
	lacksColon  = regexp.MustCompile(`^ *[^\s:#]([^:]|:\S)*$`)
	jsonNumber  = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$`)
)

type yamlReader struct {
	source   string
	lines    []string
	anchored map[*yaml.Node]*node
}

// parseYAML reads one YAML document, with its aliases and merge keys resolved.
func parseYAML(source, text string) (*node, error) {
	r := &yamlReader{source: source, lines: strings.Split(text, "\n"), anchored: map[*yaml.Node]*node{}}
	documents, err := loadLeniently(r.lines)
	if err != nil {
		return nil, r.syntaxError(err)
	}
	root := &node{at: place{source, 1}}
	for _, document := range documents {
		n, err := r.value(document.Content[0])
		switch {
		case err != nil:
			return nil, err
		case root.kind == null:
			root = n
		case n.kind != null:
			return nil, n.at.errorf("a second YAML document begins here; remove the --- above it")
		}
	}
	return root, nil
}

const unknownAlias = "the alias has no anchor above it; quote a value that starts with *"

func (r *yamlReader) syntaxError(err error) error {
	syntax, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return place{source: r.source}.errorf("not valid YAML")
	}
	at := place{r.source, syntax.Mark.Line}
	switch syntax.Stage {
	case yaml.ComposerStage:
		return at.errorf(unknownAlias) // The library's message repeats the name, which may be a secret.
	case yaml.ReaderStage:
		at.line = lineAt([]byte(strings.Join(r.lines, "\n")), int64(syntax.Mark.Index))
		return at.errorf("the line holds a control character; remove it")
	}
	if err := r.checkIndent(at); err != nil {
		return err
	}
	// The parser notices an unfinished key, quote or bracket only on a later line.
	if syntax.ContextMark.Line > 0 && !strings.Contains(syntax.ContextMsg, "block") {
		at.line = syntax.ContextMark.Line
	} else if strings.HasPrefix(syntax.Message, "mapping values") && lacksColon.MatchString(r.line(at.line-1)) {
		if key, _, _ := strings.Cut(r.line(at.line), ":"); syntax.Mark.Column == len(key)+1 {
			at.line-- // The parser took the line above for the start of this key.
		}
	}
	for _, line := range []int{at.line - 1, at.line} {
		if strings.Contains(r.line(line), ":\u00a0") {
			return place{r.source, line}.errorf("a no-break space follows the colon; YAML needs a plain one")
		}
	}
	return at.errorf("not valid YAML: %s; check the indentation, and quote a value that holds punctuation", syntax.Message)
}

func (r *yamlReader) line(number int) string {
	if number < 1 || number > len(r.lines) {
		return ""
	}
	return r.lines[number-1]
}

func (r *yamlReader) checkIndent(at place) error {
	if wrongIndent.MatchString(r.line(at.line)) {
		return at.errorf("the line is indented with a tab or a no-break space; YAML needs plain spaces")
	}
	return nil
}

func (r *yamlReader) value(in *yaml.Node) (*node, error) {
	n := &node{at: place{r.source, in.Line}}
	if in.Tag == paddedTag && in.Value != "" {
		in.Tag, in.Value = "!!str", in.Value[1:]
	}
	if in.Style&yaml.TaggedStyle != 0 && in.Tag != "!!str" {
		return nil, n.at.errorf("YAML tags are not read; quote a value that starts with !")
	}
	switch in.Kind {
	case yaml.AliasNode:
		if n := r.anchored[in.Alias]; n != nil {
			return n, nil
		}
		return nil, n.at.errorf(unknownAlias)
	case yaml.SequenceNode:
		n.kind = list
		for _, child := range in.Content {
			item, err := r.value(child)
			if err != nil {
				return nil, err
			}
			n.items = append(n.items, item)
		}
	case yaml.MappingNode:
		n.kind = mapping
		if err := r.members(n, in); err != nil {
			return nil, err
		}
	default:
		if n.text = in.Value; in.Tag != "!!null" {
			n.kind, n.literal = scalar, jsonLiteral(in)
		}
	}
	if in.Anchor != "" {
		if n.kind == null {
			return nil, n.at.errorf("the anchor has no value; quote a value that starts with &")
		}
		r.anchored[in] = n
	}
	return n, nil
}

// jsonLiteral returns a number or boolean as JSON, and "" for any other scalar.
// A number that is already JSON keeps every digit.
func jsonLiteral(in *yaml.Node) string {
	if in.Style == 0 && jsonNumber.MatchString(in.Value) {
		return in.Value
	}
	var value any
	if in.Tag == "!!str" || notANumber(in) || in.Decode(&value) != nil {
		return ""
	}
	if literal := fmt.Sprint(value); in.Tag == "!!bool" || jsonNumber.MatchString(literal) {
		return literal
	}
	return ""
}

// notANumber is true for text that only the library takes for a number, such as the
// postal code 08901.
func notANumber(in *yaml.Node) bool {
	return in.Tag == "!!float" && !strings.Contains(in.Value, ".") || strings.ContainsAny(in.Value, "XOB") && !strings.Contains(in.Value, "0x")
}

// members reads a mapping's own keys, and then those that it merges with <<.
func (r *yamlReader) members(n *node, in *yaml.Node) error {
	var merged []member
	lineOf := map[string]int{}
	for i := 0; i < len(in.Content); i += 2 {
		m, err := r.member(in, in.Content[i], in.Content[i+1])
		switch {
		case err != nil:
			return err
		case in.Content[i].Tag == "!!merge":
			if m.value.kind != mapping && m.value.kind != list {
				return m.at.errorf("<< needs an alias of a mapping")
			}
			for _, base := range append([]*node{m.value}, m.value.items...) {
				merged = append(merged, base.members...)
			}
		case lineOf[m.key] != 0:
			return m.at.errorf("the key is already defined on line %d; keep one", lineOf[m.key])
		default:
			n.members, lineOf[m.key] = append(n.members, m), m.at.line
		}
	}
	for _, m := range merged {
		if lineOf[m.key] == 0 {
			n.members, lineOf[m.key] = append(n.members, m), m.at.line
		}
	}
	return nil
}

func (r *yamlReader) member(parent, keyNode, valueNode *yaml.Node) (member, error) {
	key, err := r.value(keyNode)
	if err != nil {
		return member{}, err
	}
	if key.kind == list || key.kind == mapping {
		return member{}, key.at.errorf("a key must be plain text; quote a value that starts with [ or {")
	}
	if parent.Style&yaml.FlowStyle == 0 {
		if err := r.checkIndent(key.at); err != nil {
			return member{}, err
		}
	} else if valueNode.Tag == "!!null" && valueNode.Value == "" && !r.followsColon(valueNode) {
		// In braces, a missing space or a stray comma turns a value, which may be a secret, into a key.
		return member{}, key.at.errorf("a key has no value; put a space after each colon, and quote a value that holds a comma")
	}
	value, err := r.value(valueNode)
	return member{key.text, key.at, value}, err
}

// followsColon tells the empty value of {a: } from that of {a}.
func (r *yamlReader) followsColon(in *yaml.Node) bool {
	line := []rune(r.line(in.Line))
	return strings.HasSuffix(strings.TrimSpace(string(line[:min(in.Column-1, len(line))])), ":")
}
