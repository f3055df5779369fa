package kube

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/foldmcp/fold/internal/source"
)

// Pods is the source of annotated Pods.
type Pods struct {
	Scope
	listed atomic.Pointer[[]source.Provider]
}

const podPrefix = "mcp.hangar.io/"

type pod struct {
	Metadata metadata `json:"metadata"`
	Status   struct {
		PodIP      string      `json:"podIP"`
		Conditions []condition `json:"conditions"`
	} `json:"status"`
}

type condition struct {
	Type   string `json:"type"`
	Status string `json:"status"`
}

// Watch implements [source.Watcher]. A cluster's other Pods change all the time, and cause no list.
func (s *Pods) Watch(ctx context.Context, changed func()) error {
	return s.Client.watch(ctx, s.collections("pods"), func(m *metadata) bool {
		listed, origin := s.listed.Load(), m.origin()
		return m.Annotations[podPrefix+"enabled"] != "" || listed == nil ||
			slices.ContainsFunc(*listed, func(p source.Provider) bool { return p.Origin == origin })
	}, changed)
}

// List implements [source.Source].
func (s *Pods) List(ctx context.Context) ([]source.Provider, error) {
	providers, err := list(ctx, s.Client, s.collections("pods"), func(p *pod) (*source.Provider, error) { return s.provider(p), nil })
	if err == nil {
		s.listed.Store(&providers)
	}
	return providers, err
}

func (s *Pods) provider(pod *pod) *source.Provider {
	notes := source.Labels{Prefix: podPrefix, Values: pod.Metadata.Annotations}
	if notes.Get("enabled") == "" {
		return nil
	}
	p := &source.Provider{Origin: pod.Metadata.origin(), Namespace: pod.Metadata.Namespace}
	notes.Describe(p, pod.Metadata.Name, func(port int) (string, int, error) {
		if pod.Metadata.DeletionTimestamp != "" || pod.Status.PodIP == "" || !slices.Contains(pod.Status.Conditions, condition{"Ready", "True"}) {
			return "", 0, errors.New("the Pod is not Ready")
		}
		return pod.Status.PodIP, port, nil
	})
	id, err := s.claim(p.Namespace, p.Entry.ID)
	if err != nil {
		p.Problem = err
	}
	p.Entry.ID, p.Entry.Namespace, p.Pooled = id, id, true
	return p
}
