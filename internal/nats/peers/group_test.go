package peers

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"
)

func (g *Group) beat(n int) {
	for range n {
		g.hear(g.self)
	}
}

func TestABridgeIsGoneAfterItsSilenceOrItsFarewell(t *testing.T) {
	g := NewGroup(nil, "", "self")
	want := func(name string, gone bool) {
		t.Helper()
		if g.Gone(name) != gone {
			t.Fatalf("at beat %d, Gone(%s) is %v", g.beats, name, !gone)
		}
	}
	g.hear("stopping" + farewell)
	g.beat(FarewellBeats - 1)
	want("stopping", false)
	g.beat(1)
	want("stopping", true)
	want("unheard", false)

	<-g.AnyGone()
	g.hear("killed")
	g.beat(SilentBeats - 1)
	want("unheard", true)
	want("killed", false)
	<-g.AnyGone()
	g.beat(1)
	want("killed", true)
	<-g.AnyGone()

	g.Distrust()
	want("killed", false)
	want("stopping", true)
	g.beat(SilentBeats)
	want("killed", true)
}

func TestAGroupIsBoundedAndKnowsWhatItForgot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, first := NewGroup(nil, "", "self"), time.Now()
		for i := range maxMembers + 1 {
			g.hear(strconv.Itoa(i))
			time.Sleep(time.Millisecond)
		}
		if all, forgotten := g.sightings(); len(all) != maxMembers || all[0].Name != "1" || !forgotten.Equal(first) {
			t.Fatalf("%d members from %s, and forgotten up to %s", len(all), all[0].Name, forgotten)
		}
		time.Sleep(rememberFor)
		g.beat(SilentBeats + 1)
		if all, _ := g.sightings(); len(all) != 0 {
			t.Fatalf("%d members after a day", len(all))
		}
	})
}
