package main

import (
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

const maxBodyBytes = 4 << 10

type app struct {
	staff  *staff
	bridge *sidecar
}

func (a *app) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", a.home)
	mux.Handle("GET /web/", http.FileServerFS(web))
	mux.HandleFunc("POST /login", a.login)
	mux.HandleFunc("POST /logout", a.logout)
	mux.HandleFunc("POST /access", a.changeAccess)
	mux.HandleFunc("PUT /orders/{key}", a.changeOrder)
	mux.HandleFunc("DELETE /orders/{key}", a.changeOrder)
	for _, path := range []string{"client.js", "events", "state/"} {
		mux.Handle("GET /realtime/"+path, a.bridge.proxy())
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
		allow := ok && !m.Removed && question.Topic == "orders" && question.Subject == m.Shop
		_ = json.NewEncoder(w).Encode(map[string]bool{"allow": allow})
	} else if m, ok := a.staff.byCookie(r); ok {
		_ = json.NewEncoder(w).Encode(map[string]string{"identity": m.ID})
	} else {
		w.WriteHeader(http.StatusUnauthorized)
	}
}

func (a *app) home(w http.ResponseWriter, r *http.Request) {
	me, ok := a.staff.byCookie(r)
	others := slices.DeleteFunc(a.staff.all(), func(m member) bool { return ok && !manages(me, m) })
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
	http.SetCookie(w, &http.Cookie{Name: cookieName, Value: m.session, HttpOnly: true, SameSite: http.SameSiteLaxMode})
	http.Redirect(w, r, "/", http.StatusSeeOther)
}

// logout ends the session here, not only in the browser: the bridge keeps the cookie
// of an open board, and would be told at each recheck that it is still good.
func (a *app) logout(w http.ResponseWriter, r *http.Request) {
	http.SetCookie(w, &http.Cookie{Name: cookieName, MaxAge: -1})
	if me, ok := a.staff.byCookie(r); ok {
		a.staff.change(me.ID, func(m *member) { m.session = rand.Text() })
		if err := a.bridge.post(r.Context(), "/admin/revoke", map[string]string{"identity": me.ID}); err != nil {
			fail(w, err)
			return
		}
	}
	http.Redirect(w, r, "/", http.StatusSeeOther)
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
		// Without this the bridge would find out at its next recheck, within 30 s.
		err := a.bridge.post(r.Context(), "/admin/revoke", map[string]string{"identity": m.ID, "topic": "orders", "subject": m.Shop})
		if err != nil {
			fail(w, err)
			return
		}
	}
	http.Redirect(w, r, "/", http.StatusSeeOther)
}

// changeOrder stores nothing itself: the bridge checks the order against
// sidecar/order.json, and its state is the board.
func (a *app) changeOrder(w http.ResponseWriter, r *http.Request) {
	me, ok := a.staff.byCookie(r)
	if !ok || me.Removed {
		http.Error(w, "you have no access to this shop", http.StatusForbidden)
		return
	}
	change := map[string]any{"type": "order", "key": r.PathValue("key"), "headers": map[string]string{"operation": "delete"}}
	if r.Method == http.MethodPut {
		var order json.RawMessage
		if err := json.NewDecoder(r.Body).Decode(&order); err != nil {
			http.Error(w, "the order is not JSON: "+err.Error(), http.StatusBadRequest)
			return
		}
		change["value"], change["headers"] = order, map[string]string{"operation": "update"}
	}
	if err := a.bridge.post(r.Context(), "/publish/orders/"+me.Shop, change); err != nil {
		fail(w, err)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

func fail(w http.ResponseWriter, err error) {
	if r, ok := errors.AsType[*refusal](err); ok && r.Status == http.StatusUnprocessableEntity {
		http.Error(w, r.Detail, r.Status)
		return
	}
	log.Print(err)
	http.Error(w, "the board is out of reach; try again", http.StatusBadGateway)
}
