package app

// mountState wires the state fold and publishing over HTTP.
func (a *app) mountState() error {
	for _, t := range a.cfg.Topics {
		if t.State {
			a.hooks.StateTopics = append(a.hooks.StateTopics, t.Name)
		}
	}
	return nil
}
