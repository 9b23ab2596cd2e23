package bridge

import (
	"context"
	"errors"

	"github.com/jetbridge/jetbridge/internal/subject"
)

// Head returns the newest position of the stream that holds a topic: at least every
// id that was acknowledged before the call. Call it before you query your database
// to render a web page, and let that page subscribe from there.
func (b *Bridge) Head(ctx context.Context, topic string) (Position, error) {
	t, err := b.Catalog().Find(subject.Filter{Topic: topic})
	if err != nil {
		return Position{}, err
	}
	return b.Feed(t.Stream).Head(ctx)
}

// Revoke ends an identity's subscriptions that could see a subject of a [Consented]
// topic, and drops their queued events. An empty subject means the whole topic. With
// an empty topic too, it closes the identity's sockets. On a topic with Wildcards, the
// subject may be a pattern.
//
// Change your own records first. A bridge made by [New] stores nothing and tells no
// other bridge, so its [Authorizer] decides about the next subscription. The bridge
// of a sidecar stores the revocation, as POST /admin/revoke does.
func (b *Bridge) Revoke(ctx context.Context, identity, topic, subj string) error {
	if identity == "" {
		return errors.New("the identity is empty")
	}
	guard, f := b.Guard(), subject.Filter{Topic: topic, Subject: subj}
	if f != (subject.Filter{}) {
		var err error
		if f, err = guard.Grantable(f); err != nil {
			return err
		}
	}
	return guard.Revoke(ctx, identity, f)
}
