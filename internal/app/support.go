package app

import (
	"github.com/jetbridge/jetbridge/internal/auth"
	"github.com/jetbridge/jetbridge/internal/support"
)

func (a *app) mountSupport() {
	opts := support.Options{Stream: a.cfg.Stream.Name, CheckIdentity: auth.CheckIdentity, Logger: a.logger}
	if a.grants != nil {
		opts.Records = a.grants.List
	}
	a.support = support.New(a.hub, a.js, opts)
	a.tasks = append(a.tasks, a.support.Run)
	a.router.MountSupport(a.support.Connections, a.support.Grants, a.support.Explain)
}
