package config

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

const envPrefix = "JETBRIDGE_"

// expectedNonSettings matches the variables that get no warning although they name no setting: those that
// stand for command-line flags, and those that Kubernetes and Docker make for a service whose
// name starts with jetbridge.
var expectedNonSettings = regexp.MustCompile(`^JETBRIDGE_(CONFIG|TOKEN|URL)$|_(PORT|SERVICE)(_|$)`)

func (s setting) variable() string {
	return envPrefix + strings.ToUpper(strings.ReplaceAll(s.key, ".", "_"))
}

func (s setting) isListOfSections() bool {
	return s.value.Kind() == reflect.Slice && s.value.Type().Elem().Kind() == reflect.Struct
}

// settingsOf returns the settings within a section at any depth, without the sections themselves.
func settingsOf(section reflect.Value, key string) []setting {
	var all []setting
	for _, s := range fieldsOf(section, key) {
		if s.value.Kind() == reflect.Struct {
			all = append(all, settingsOf(s.value, s.key)...)
		} else {
			all = append(all, s)
		}
	}
	return all
}

// settings returns every setting, also those within the items of a list.
func (c *Config) settings() []setting {
	all := settingsOf(reflect.ValueOf(c).Elem(), "")
	for _, list := range all {
		for i := 0; list.isListOfSections() && i < list.value.Len(); i++ {
			all = append(all, settingsOf(list.value.Index(i), fmt.Sprintf("%s[%d]", list.key, i))...)
		}
	}
	return all
}

func (l *loader) readEnvironment(environ []string) error {
	variables := map[string]string{}
	for _, entry := range environ {
		// Docker Compose turns a variable that is missing on the host into an empty one,
		// which must not override the file's value.
		if name, text, _ := strings.Cut(entry, "="); strings.HasPrefix(name, envPrefix) && text != "" {
			variables[name] = text
		}
	}
	for _, s := range settingsOf(reflect.ValueOf(l.cfg).Elem(), "") {
		at := place{source: s.variable()}
		text, ok := variables[at.source]
		if !ok {
			continue
		}
		delete(variables, at.source)
		n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
		if s.isListOfSections() || s.value.Kind() == reflect.Map { // Their variables hold YAML or JSON.
			var err error
			if n, err = parse(at.source, text); err != nil {
				return err
			}
		}
		if err := (decoder{l, at.source, "."}).set(s, at, n); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if !expectedNonSettings.MatchString(name) {
			l.cfg.ignored = append(l.cfg.ignored, name)
		}
	}
	return nil
}
