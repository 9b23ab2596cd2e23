package config

import "fmt"

// Chosen says which limits of a stream were set explicitly. The others hold their defaults, which
// apply only to a new stream.
type Chosen struct {
	MaxAge, MaxBytes, MaxMsgs, Replicas bool
}

// ChosenLimits reports the limits of a stream that are written in the settings, or that a
// program has changed from their defaults.
func (c *Config) ChosenLimits(stream string) Chosen {
	s, key := c.Stream, "stream"
	for i, other := range c.Streams {
		if other.Name == stream {
			s, key = other, fmt.Sprintf("streams[%d]", i)
		}
	}
	written := func(field string) bool {
		_, ok := c.given[key+"."+field]
		return ok
	}
	defaults := Default().Stream
	return Chosen{
		MaxAge:   written("max_age") || s.MaxAge != defaults.MaxAge,
		MaxBytes: written("max_bytes") || s.MaxBytes != defaults.MaxBytes,
		MaxMsgs:  written("max_msgs") || s.MaxMsgs != defaults.MaxMsgs,
		Replicas: written("replicas") || s.Replicas != defaults.Replicas,
	}
}
