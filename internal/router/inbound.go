package router

import (
	"slices"
	"strings"

	"github.com/foldmcp/fold/internal/endpoint"
	"github.com/foldmcp/fold/internal/upstream"
	"github.com/foldmcp/fold/internal/wire"
)

// inbound lets an upstream's message reach the client only while the client may
// still see what it is about, and gives it the names that the client knows.
func (l *link) inbound(s *upstream.Session, m *wire.Message) bool {
	if m.Method == wire.Progress || m.Method == wire.Cancelled {
		return true // it belongs to work that was allowed
	}
	if wire.IsListChange(m.Method) {
		l.ownShelf().Invalidate(m.Method)
		l.mu.Lock()
		if !slices.Contains(l.own, m.Method) {
			l.own = append(l.own, m.Method)
		}
		l.mu.Unlock()
	}
	v, ok := l.client.viewer()
	if !ok || !v.sees(l.source.ID) || !v.snap.has(l.source) && !m.IsRequest() {
		return false
	}
	if topic, ok := wire.TopicOf(m); ok {
		if topic.Task || v.decide(l.source.ID, use{method: wire.ReadResource, name: topic.Name}).Allowed {
			l.publish(m, topic)
		}
		return false
	}
	l.client.renameTasks(l.source, s.Handle(), m)
	// The client's own tasks may be other upstreams' business.
	return m.Method != wire.ListTasks || v.snap.passthrough != nil
}

// publish sends an update once under each name that it was subscribed to by.
func (l *link) publish(m *wire.Message, topic wire.Topic) {
	var names []string
	l.mu.Lock()
	for sub, held := range l.subscriptions {
		if name := sub.public + strings.TrimPrefix(topic.Name, held.Name); held.Covers(topic) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	l.mu.Unlock()
	if names == nil && l.source.namespace.Name == "" && !topic.Task {
		names = []string{topic.Name} // in passthrough it is for the upstream to say what a subscription covers
	}
	member := "uri"
	if topic.Task {
		member = "taskId"
	}
	for _, name := range names {
		if m.Params().Text(member) != name {
			m.Params().SetText(member, name)
		}
		l.client.session.Notify(m)
	}
}

func (l *link) subscribe(holder, public string, topic wire.Topic) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.subscriptions) >= endpoint.MaxTopics {
		return endpoint.ErrTooManyTopics
	}
	if l.subscriptions == nil {
		l.subscriptions = map[subscription]wire.Topic{}
	}
	l.subscriptions[subscription{holder, public}] = topic
	return nil
}

func (l *link) unsubscribe(holder, public string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.subscriptions, subscription{holder, public})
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
