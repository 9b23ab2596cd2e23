package main

import (
	"crypto/rand"
	"net/http"
	"slices"
	"sync"
)

const cookieName = "orderboard_session"

// member is one account. Its fields are exported for the page's template.
type member struct {
	ID, Shop, Job string
	// Removed members can still log in, but have no access to the shop.
	Removed bool
	// Login names the session to its pages. Unlike the cookie, it gives no access.
	Login string

	session string
}

// staff stands in for the users and sessions that a real app has in its database.
type staff struct {
	mu      sync.Mutex
	members []member
}

func newStaff() *staff {
	s := &staff{}
	for _, shop := range []string{"harbour", "market"} {
		for _, job := range []string{"manager", "cook"} {
			s.members = append(s.members, member{ID: shop + "-" + job, Shop: shop, Job: job, Login: rand.Text(), session: rand.Text()})
		}
	}
	return s
}

func (s *staff) all() []member {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.members)
}

func (s *staff) find(match func(member) bool) (member, bool) {
	members := s.all()
	if i := slices.IndexFunc(members, match); i >= 0 {
		return members[i], true
	}
	return member{}, false
}

func (s *staff) byID(id string) (member, bool) {
	return s.find(func(m member) bool { return m.ID == id })
}

func (s *staff) byCookie(r *http.Request) (member, bool) {
	cookie, err := r.Cookie(cookieName)
	return s.find(func(m member) bool { return err == nil && m.session == cookie.Value })
}

func (s *staff) change(id string, edit func(*member)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range s.members {
		if s.members[i].ID == id {
			edit(&s.members[i])
		}
	}
}
