package router

import (
	"maps"
	"slices"

	"github.com/foldmcp/fold/internal/authn"
	"github.com/foldmcp/fold/internal/endpoint"
	"github.com/foldmcp/fold/internal/upstream"
	"github.com/foldmcp/fold/internal/wire"
	"github.com/foldmcp/fold/pkg/config"
)

// inbound lets an upstream's message reach the client only while the client may
// still see what it is about, and gives it the names that the client knows.
func (l *link) inbound(s *upstream.Session, m *wire.Message, inCall bool) bool {
	if topic, ok := wire.TopicOf(m); ok {
		l.publish(m, topic)
		return false
	}
	if wire.IsListChange(m.Method) && l.markAnnounced(m.Method) {
		l.note(l.Context(), noteAnnounced+m.Method, wire.True)
	}
	// A call that was allowed finishes as it began.
	if !inCall && m.Method != wire.Cancelled && !l.allows(nil, nil) {
		return false
	}
	l.client.renameTasks(l.source, s.Handle(), m)
	// In a federation the client's own tasks may be other upstreams' business.
	return m.Method != wire.ListTasks || l.source.namespace.Name == ""
}

// allows reports whether the client may still hear from the upstream, and of a resource if topic is one.
func (l *link) allows(who *authn.Principal, topic *wire.Topic) bool {
	v, ok := l.client.viewer(who)
	switch {
	case !ok || !v.snap.has(l.source) || !v.sees(l.source.ID):
		return false
	case topic == nil:
		return true
	case topic.Task:
		return v.snap.pushesTasks()
	}
	return v.decideBare(l.source.ID, use{method: wire.ReadResource, name: topic.Name}).Allowed
}

// pushesTasks is false while the hook judges results: a task's last update holds its result, so the client must poll.
func (s *snapshot) pushesTasks() bool { return !s.hook.Wants(config.PhaseResult) }

// publish sends an update once under each name that it was subscribed to by.
func (l *link) publish(m *wire.Message, topic wire.Topic) {
	var names []string
	l.mu.Lock()
	for sub, held := range l.subscriptions {
		if topic.Name == "" || !held.Covers(topic) { // one without a name may have no params to put a name in
			continue
		}
		if name := sub.public + topic.Name[len(held.Name):]; !slices.Contains(names, name) && l.allows(held.who, &topic) {
			names = append(names, name)
		}
	}
	l.mu.Unlock()
	if names == nil && l.source.namespace.Name == "" && !l.client.session.Stateless && l.allows(nil, &topic) {
		names = []string{topic.Name} // in passthrough it is for the upstream to say what a subscription covers
	}
	member := "uri"
	if topic.Task {
		member = "taskId"
		l.source.namespace.QualifyLinks(m.Params().Open("result"))
	}
	for _, name := range names {
		if m.Params().Text(member) != name {
			m.Params().SetText(member, name)
		}
		l.client.session.Notify(m)
	}
}

func (l *link) subscribe(holder, public string, in interest) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.subscriptions) >= endpoint.MaxTopics {
		return endpoint.ErrTooManyTopics
	}
	if l.subscriptions == nil {
		l.subscriptions = map[subscription]interest{}
	}
	l.subscriptions[subscription{holder, public}] = in
	return nil
}

func (l *link) unsubscribe(holder, public string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.subscriptions, subscription{holder, public})
}

func (l *link) allSubscriptions() map[subscription]interest {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.subscriptions)
}

// subscribed finds a session-era client's subscription, wherever its URI would route now.
func (c *client) subscribed(public string) (*link, string) {
	for _, l := range c.all() {
		l.mu.Lock()
		topic, ok := l.subscriptions[subscription{c.session.Hash, public}]
		l.mu.Unlock()
		if ok {
			return l, topic.Name
		}
	}
	return nil, ""
}
