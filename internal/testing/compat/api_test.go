package compat

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
)

// TestExportedNamesAreThoseOfTheList fails when a name is lost or changed, which breaks
// users, and when one is added, which promises it for good.
func TestExportedNamesAreThoseOfTheList(t *testing.T) {
	exports := map[string]string{}
	var public []string
	for _, line := range goList(t, "-export", "-deps", "-f", "{{.ImportPath}} {{.Name}} {{.Export}}", "./...") {
		fields := strings.SplitN(line, " ", 3)
		exports[fields[0]] = fields[len(fields)-1]
		if name, ok := local(fields[0]); ok && fields[1] != "main" && !strings.HasPrefix(name, "internal/") {
			public = append(public, fields[0])
		}
	}
	packages := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	var have []string
	for _, path := range public {
		pkg, err := packages.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		have = append(have, exported(pkg)...)
	}

	list, err := os.ReadFile("testdata/api.txt")
	if err != nil {
		t.Fatal(err)
	}
	promised := strings.FieldsFunc(string(list), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, name := range promised {
		if !slices.Contains(have, name) {
			t.Errorf("lost or changed: %s", name)
		}
	}
	for _, name := range have {
		if !slices.Contains(promised, name) {
			t.Errorf("not in testdata/api.txt: %s", name)
		}
	}
}

// exported gives one line for each name, field and method that a user can reach.
func exported(pkg *types.Package) (lines []string) {
	add := func(name string, what any) { lines = append(lines, fmt.Sprintf("%s.%s %v", pkg.Name(), name, what)) }
	for _, name := range pkg.Scope().Names() {
		object := pkg.Scope().Lookup(name)
		if !object.Exported() {
			continue
		}
		if c, ok := object.(*types.Const); ok {
			add(name, spell(c.Type())+" = "+c.Val().ExactString())
			continue
		}
		if _, isType := object.(*types.TypeName); !isType {
			add(name, spell(object.Type()))
			continue
		}
		switch underlying := object.Type().Underlying().(type) {
		case *types.Struct:
			add(name, "struct")
			for field := range underlying.Fields() {
				if field.Exported() {
					add(name+"."+field.Name(), spell(field.Type()))
				}
			}
		case *types.Interface: // whole, as a method more breaks those who implement it
			var methods []string
			for method := range underlying.Methods() {
				methods = append(methods, method.Name()+" "+spell(method.Type()))
			}
			add(name, "interface{"+strings.Join(methods, "; ")+"}")
		default:
			add(name, spell(underlying))
		}
		for method := range types.NewMethodSet(types.NewPointer(object.Type())).Methods() {
			if method.Obj().Exported() {
				add(name+"."+method.Obj().Name(), spell(method.Type()))
			}
		}
	}
	return lines
}

// spell writes a type without the names of its parameters, which are free to change.
func spell(typ types.Type) string {
	signature, ok := typ.(*types.Signature)
	if !ok {
		return types.TypeString(typ, (*types.Package).Name)
	}
	unnamed := func(tuple *types.Tuple) *types.Tuple {
		var vars []*types.Var
		for v := range tuple.Variables() {
			vars = append(vars, types.NewParam(token.NoPos, nil, "", v.Type()))
		}
		return types.NewTuple(vars...)
	}
	bare := types.NewSignatureType(nil, nil, nil, unnamed(signature.Params()), unnamed(signature.Results()), signature.Variadic())
	return types.TypeString(bare, (*types.Package).Name)
}
