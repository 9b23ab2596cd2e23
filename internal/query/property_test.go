package query

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var numberText = rapid.StringMatching(`-?(0|[1-9][019]{0,20})(\.[019]{1,20})?([eE][-+]?[0-2]{1,2})?`)

func TestNumbersCompareAsFractionsDo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		numbers := rapid.SliceOfN(numberText, 20, 20).Draw(t, "numbers")
		for _, a := range numbers {
			for _, b := range numbers {
				x, _ := new(big.Rat).SetString(a)
				y, _ := new(big.Rat).SetString(b)
				if got := compare(valueOf(a), valueOf(b)); got != x.Cmp(y) {
					t.Fatalf("%s against %s gave %d", a, b, got)
				}
			}
		}
	})
}

func TestILikeAgreesWithARegularExpression(t *testing.T) {
	asRegexp := map[string]string{"%": ".*", "_": ".", `\%`: "%", `\_`: "_", `\\`: `\\`, "a": "a", "B": "b", "É": "é", "😀": "😀"}
	letters := []string{"a", "A", "b", "é", "É", "😀", "%", "_", `\`, "\n"}
	rapid.Check(t, func(t *rapid.T) {
		// The prefix moves the rest across the edges of the matcher's words.
		prefix := strings.Repeat("a", rapid.SampledFrom([]int{0, 0, 62, 126, 190, 243}).Draw(t, "prefix"))
		source, expression := prefix, prefix
		for _, part := range rapid.SliceOfN(rapid.SampledFrom([]string{"%", "%", "%", "_", "_", `\%`, `\_`, `\\`, "a", "B", "É", "😀"}), 0, 6).Draw(t, "pattern") {
			source, expression = source+part, expression+asRegexp[part]
		}
		like, err := parsePattern(source)
		if err != nil {
			t.Fatal(err)
		}
		model := regexp.MustCompile(`(?is)^` + expression + `$`)
		for _, parts := range rapid.SliceOfN(rapid.SliceOfN(rapid.SampledFrom(letters), 0, 6), 20, 20).Draw(t, "texts") {
			if text := prefix + strings.Join(parts, ""); like.matches(text) != model.MatchString(text) {
				t.Fatalf("%q on %q gave %t", source, text, like.matches(text))
			}
		}
	})
}

// A matcher that backtracks would not finish this in years.
func TestILikeIsLinear(t *testing.T) {
	like, err := parsePattern(strings.Repeat("%a", 126) + "%b")
	if text := strings.Repeat("a", 1<<20); err != nil || like.matches(text) || !like.matches(text+"b") {
		t.Errorf("wrong, or %v", err)
	}
}

func TestPagesJoinToTheSortedWhole(t *testing.T) {
	// Each value's rank is its index. The long ones make next name its row.
	long := strings.Repeat("x", maxCursorKeys)
	ranked := []string{"false", "true", "-1e3", "2.50", "9007199254740992", "9007199254740993", `""`, `"\"}"`, `"` + long + `"`, `"` + long + `y"`, `"～"`, `"\ud83d\ude00"`, `{"a":["]"]}`, "null"}
	null := len(ranked) - 1
	type modelRow struct {
		key  string
		a, b int
	}
	rapid.Check(t, func(t *rapid.T) {
		var model []modelRow
		var events []string
		excluded := rapid.IntRange(0, 7).Draw(t, "excluded")
		for i, ranks := range rapid.SliceOfN(rapid.SliceOfN(rapid.IntRange(0, null), 2, 2), 0, 40).Draw(t, "rows") {
			r := modelRow{fmt.Sprint(i), ranks[0], ranks[1]}
			events = append(events, eventOf(i, "s", "t", r.key, fmt.Sprintf(`{"a":%s,"in":[0,{"b":%s}]}`, ranked[r.a], ranked[r.b])))
			if r.b != excluded {
				model = append(model, r)
			}
		}
		descending := func(rank int) int { return map[bool]int{true: 1, false: -rank}[rank == null] }
		slices.SortFunc(model, func(x, y modelRow) int {
			return cmp.Or(descending(x.a)-descending(y.a), x.b-y.b, strings.Compare(x.key, y.key))
		})
		var got, want []string
		for _, r := range model {
			want = append(want, r.key)
		}
		p := params{"where": `{"/in/1/b":{"$ne":` + ranked[excluded] + `}}`, "order": "-a,/in/1/b"}
		for more := true; more; more = p["after"] != "" {
			p["limit"] = fmt.Sprint(rapid.IntRange(1, 9).Draw(t, "limit"))
			page, err := run(p, rapid.Permutation(events).Draw(t, "order of arrival"))
			if err != nil || page.Total != len(want) || len(got) > len(want) {
				t.Fatalf("got %+v, %v", page, err)
			}
			got, p["after"] = append(got, keysOf(page)...), page.Next
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestTheLimitsOfAQuery(t *testing.T) {
	list := func(item string, n int) string { return "[" + strings.Repeat(item+",", n-1) + item + "]" }
	for limit, where := range map[int]func(n int) string{
		maxWhereBytes:  func(n int) string { return `{"a":"` + strings.Repeat("x", n-8) + `"}` },
		maxConditions:  func(n int) string { return `{"$or":` + list(`{"a":1}`, n) + `}` },
		maxIn:          func(n int) string { return `{"a":{"$in":` + list("1", n) + `}}` },
		maxPattern:     func(n int) string { return `{"a":{"$ilike":"` + strings.Repeat("😀", n) + `"}}` },
		maxNumberBytes: func(n int) string { return `{"a":` + strings.Repeat("9", n) + `}` },
		maxDepth:       func(n int) string { return strings.Repeat(`{"$not":`, n-1) + `{"a":1}` + strings.Repeat("}", n-1) },
	} {
		if _, err := Parse(params{"where": where(limit)}.values()); err != nil {
			t.Errorf("at the limit of %d: %v", limit, err)
		}
		wantRefusal(t, params{"where": where(limit + 1)}, "where")
	}
	wantRefusal(t, params{"where": `{"$or":` + list(`{"a":{"$ilike":"a"}}`, maxPatterns+1) + `}`}, fmt.Sprintf("where/$or/%d/a/$ilike: ", maxPatterns))
}

// Whatever a reader asks of whatever a producer stored, the answer is a page or a refusal.
func FuzzQuery(f *testing.F) {
	cases := readCases(f)
	for _, c := range cases.Queries {
		f.Add(c.Params["where"], c.Params["order"], []byte(`[1,"s","t","k"]`), cases.States[c.State][0].Value)
	}
	f.Fuzz(func(t *testing.T, where, order string, after []byte, value string) {
		if !json.Valid([]byte(value)) {
			return
		}
		events := []string{eventOf(0, nil, "t", "a", value), eventOf(1, "s", "t", "b", value)}
		p := params{"where": cmp.Or(where, "{}"), "order": order, "limit": "1"}
		page, err := run(p, events)
		if err != nil {
			return
		}
		if page.Total == 1 || (page.Total == 2) != (page.Next != "") {
			t.Fatalf("two equal rows gave %+v", page)
		}
		p["after"] = base64.RawURLEncoding.EncodeToString(append([]byte((&Query{orderText: order}).cursorPrefix()), after...))
		if page, err := run(p, events); err == nil && len(page.rows) > page.Total {
			t.Fatalf("got %+v", page)
		}
	})
}
