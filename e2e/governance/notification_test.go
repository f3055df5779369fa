package governance

import (
	"testing"

	"github.com/foldmcp/fold/e2e/internal/rig"
)

func TestAListChangeReachesOnlyThoseWhoSeeItsUpstream(t *testing.T) {
	inBothEras(t, func(t *testing.T, w *world) {
		crm, hr := newStore(t, "crm", rig.Session), newStore(t, "hr", rig.Session)
		w.start(`"upstreams":[%s,%s],%s`, crm, hr, readers)
		ann, root := watch(w.user("ann", "eng")), watch(w.user("root", "admin"))
		hr.announce(t, promptsChanged)
		root.Until(promptsChanged)
		crm.announce(t, toolsChanged)
		rig.Equal(t, "the reader's first notification", ann.Next().Text("method"), toolsChanged)
	})
}

func TestAnUpdateReachesOnlyASubscriberWhoMayReadIt(t *testing.T) {
	inBothEras(t, func(t *testing.T, w *world) {
		crm := newStore(t, "crm", rig.Session)
		w.start(`"upstreams":[{"id":"crm","url":%q}],%s`, crm.URL, readers)
		ann, bob := watch(w.user("ann", "eng"), "crm://secret/s", "crm://pub/a"), watch(w.user("bob", "eng"), "crm://pub/b")
		ofAnn, ofBob := crm.Await("resources/subscribe", 1), crm.Await("resources/subscribe", 2)
		rig.Equal(t, "subscriptions upstream", len(crm.Received("resources/subscribe")), 2)
		for _, u := range []string{"crm://secret/s", "crm://pub/a/../../secret/s", "crm://pub/a"} {
			crm.push(t, ofAnn.Session, updated, uri(u))
		}
		rig.Equal(t, "the first update", ann.Until(updated).Text("params", "uri"), "crm://pub/a")
		crm.push(t, ofBob.Session, updated, uri("crm://pub/b"))
		rig.Equal(t, "the other caller's first update", bob.Until(updated).Text("params", "uri"), "crm://pub/b")
	})
}

func TestListenAcknowledgesOnlyWhatIsAllowed(t *testing.T) {
	w := newWorld(t, rig.Stateless)
	crm := w.store("crm")
	w.start(`"upstreams":[%s],%s`, crm, readers)
	stream := w.user("ann", "eng").Open("subscriptions/listen", `{"notifications":{"resourceSubscriptions":["crm://secret/s","crm://pub/a"]}}`)
	rig.Same(t, "the acknowledged URIs", stream.Next().Get("params", "notifications", "resourceSubscriptions").Each(), "crm://pub/a")
	for _, x := range crm.All() {
		lacks(t, "a request upstream", string(x.Body), "secret")
	}
}

func TestAStreamIsJudgedByItsOwnToken(t *testing.T) {
	inBothEras(t, func(t *testing.T, w *world) {
		crm, hr := newStore(t, "crm", rig.Session), newStore(t, "hr", rig.Session)
		w.start(`"upstreams":[%s,%s],%s`, crm, hr, readers)
		narrow := watch(w.user("ann", "eng"))
		wide := watch(w.user("ann", "admin"), "hr://pub/a")
		hr.announce(t, promptsChanged)
		wide.Until(promptsChanged)
		crm.announce(t, toolsChanged)
		rig.Equal(t, "the narrow token's first notification", narrow.Next().Text("method"), toolsChanged)

		tools(w.user("ann", "eng"))
		hr.push(t, hr.Await("resources/subscribe", 1).Session, updated, uri("hr://pub/a"))
		wide.Until(updated)
	})
}
