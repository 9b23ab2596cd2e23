package main

import (
	"context"
	"crypto/rand"
	"embed"
	"encoding/json"
	"errors"
	"html/template"
	"log"
	"net/http"
	"slices"
)

//go:embed web
var web embed.FS

var page = template.Must(template.ParseFS(web, "web/page.html"))

// topics have a subject for each shop, which its staff may read.
var topics = []string{"orders", "online"}

const maxBodyBytes = 4 << 10

type app struct {
	staff  *staff
	orders *orders
	bridge *sidecar
}

func (a *app) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", a.home)
	mux.Handle("GET /web/", http.FileServerFS(web))
	mux.HandleFunc("POST /login", a.login)
	mux.HandleFunc("POST /logout", a.logout)
	mux.HandleFunc("POST /access", a.changeAccess)
	mux.HandleFunc("PUT /shops/{shop}/orders/{key}", a.saveOrder)
	// POST is the client's fallback, for networks that block WebSockets.
	for _, route := range []string{"GET /realtime/client.js", "GET /realtime/events", "POST /realtime/events", "GET /realtime/head", "GET /realtime/state/"} {
		mux.Handle(route, a.bridge.proxy())
	}
	return http.NewCrossOriginProtection().Handler(http.MaxBytesHandler(mux, maxBodyBytes))
}

// answerBridge is the whole of the app's part in access: the bridge asks whose
// cookie this is, and then whether they may read a subject.
func (a *app) answerBridge(w http.ResponseWriter, r *http.Request) {
	var question struct{ Action, Identity, Topic, Subject string }
	if err := json.NewDecoder(r.Body).Decode(&question); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	if question.Action == "subscribe" {
		m, ok := a.staff.byID(question.Identity)
		allow := ok && !m.Removed && slices.Contains(topics, question.Topic) && question.Subject == m.Shop
		_ = json.NewEncoder(w).Encode(map[string]bool{"allow": allow})
	} else if m, ok := a.staff.byCookie(r); ok {
		_ = json.NewEncoder(w).Encode(map[string]string{"identity": m.ID, "info": m.Job})
	} else {
		w.WriteHeader(http.StatusUnauthorized)
	}
}

func (a *app) home(w http.ResponseWriter, r *http.Request) {
	me, ok := a.staff.byCookie(r)
	others := slices.DeleteFunc(a.staff.all(), func(m member) bool { return ok && !manages(me, m) })
	// Back must not show a board from the cache after a logout.
	w.Header().Set("Cache-Control", "no-store")
	if err := page.Execute(w, map[string]any{"Me": me, "Others": others}); err != nil {
		log.Print(err)
	}
}

func manages(boss, m member) bool {
	return boss.Job == "manager" && boss.Shop == m.Shop && boss.ID != m.ID
}

// login asks for no password. The bridge never sees how a cookie was earned.
func (a *app) login(w http.ResponseWriter, r *http.Request) {
	m, ok := a.staff.byID(r.FormValue("id"))
	if !ok {
		http.Error(w, "there is no such account", http.StatusUnauthorized)
		return
	}
	// This browser may have other tabs, open as whoever it was before.
	if before, ok := a.staff.byCookie(r); ok && before.ID != m.ID {
		a.endSession(r.Context(), before)
	}
	http.SetCookie(w, &http.Cookie{Name: cookieName, Value: m.session, HttpOnly: true, SameSite: http.SameSiteLaxMode})
	http.Redirect(w, r, "/", http.StatusSeeOther)
}

// logout ends only the session that the page was made for. Another tab may have begun a new one.
func (a *app) logout(w http.ResponseWriter, r *http.Request) {
	if me, ok := a.staff.byCookie(r); ok && me.Login == r.FormValue("login") {
		a.endSession(r.Context(), me)
		http.SetCookie(w, &http.Cookie{Name: cookieName, MaxAge: -1})
	}
	http.Redirect(w, r, "/", http.StatusSeeOther)
}

// endSession ends the session here, not only in the browser: the bridge keeps the cookie
// of an open board, and would be told at each recheck that it is still good.
func (a *app) endSession(ctx context.Context, m member) {
	a.staff.change(m.ID, func(m *member) { m.Login, m.session = rand.Text(), rand.Text() })
	a.revoke(ctx, map[string]string{"identity": m.ID})
}

// revoke takes effect at once. If it fails, the bridge finds out at its next recheck, within 30 s.
func (a *app) revoke(ctx context.Context, what map[string]string) {
	if err := a.bridge.post(ctx, "/admin/revoke", nil, what); err != nil {
		log.Print(err)
	}
}

func (a *app) changeAccess(w http.ResponseWriter, r *http.Request) {
	me, _ := a.staff.byCookie(r)
	m, _ := a.staff.byID(r.FormValue("id"))
	if !manages(me, m) {
		http.Error(w, "only the shop's manager may do that", http.StatusForbidden)
		return
	}
	remove := r.FormValue("access") == "remove"
	// The app's own record changes first, or the bridge could ask and be told yes again.
	a.staff.change(m.ID, func(m *member) { m.Removed = remove })
	if remove {
		for _, topic := range topics {
			a.revoke(r.Context(), map[string]string{"identity": m.ID, "topic": topic, "subject": m.Shop})
		}
	}
	http.Redirect(w, r, "/", http.StatusSeeOther)
}

// saveOrder takes the shop from the page, not from the cookie, which another tab may have replaced.
func (a *app) saveOrder(w http.ResponseWriter, r *http.Request) {
	id := orderID{r.PathValue("shop"), r.PathValue("key")}
	if me, ok := a.staff.byCookie(r); !ok || me.Removed || me.Shop != id.shop {
		http.Error(w, "you have no access to this shop", http.StatusForbidden)
		return
	}
	var next order
	if err := json.NewDecoder(r.Body).Decode(&next); err != nil || len(id.key) > 64 {
		http.Error(w, "that is not an order", http.StatusBadRequest)
		return
	}
	switch err := a.orders.save(id, next); {
	case err == nil:
		w.WriteHeader(http.StatusNoContent)
	case errors.Is(err, errInvalid):
		http.Error(w, err.Error(), http.StatusUnprocessableEntity)
	case errors.Is(err, errOutdated):
		http.Error(w, err.Error(), http.StatusConflict)
	default:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}
