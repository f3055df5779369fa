package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/foldmcp/fold/internal/source"
	"github.com/foldmcp/fold/pkg/config"
)

// maxShortDomains bounds the requests that one Service adds to a list.
const maxShortDomains = 4

// publicDomains are taken not to be namespaces where the API may not be asked.
var publicDomains = []string{"com", "org", "net", "io"}

// hostRule keeps a Service from publishing, under its own name and so under
// its own policy, something that belongs to others. It lasts for one list.
type hostRule struct {
	*Services
	inhabited map[string]bool              // by namespace: it has Services, or may have
	aliases   map[string][]source.Provider // by namespace: its ExternalName Services
}

// check returns why the endpoints are refused, or an error if the API fails.
func (h hostRule) check(ctx context.Context, svc *service, endpoints []string) (refusal, err error) {
	namespace := svc.Metadata.Namespace
	var asked []string
	for _, endpoint := range endpoints {
		u, err := url.Parse(endpoint)
		if err != nil || u.Host == "" || config.MatchHost(h.URLHosts, u.Hostname()) {
			continue // validation reports what is not a URL
		}
		host := strings.ToLower(u.Hostname())
		v := classify(host, namespace, h.Domain)
		refused := v.fault != ""
		switch {
		case v.service != "" && (v.service != svc.Metadata.Name || svc.isAlias()):
			v.fault = "an ExternalName Service (name its target instead)"
			refused, err = h.isAlias(ctx, namespace, v.service)
		case v.doubt != "" && !slices.Contains(asked, v.doubt):
			if asked = append(asked, v.doubt); len(asked) > maxShortDomains {
				return fmt.Errorf("its URLs are in more than %d top-level domains; end their hosts with a dot", maxShortDomains), nil
			}
			v.fault = "possibly a Service in the namespace " + v.doubt + " (an outside name can end with a dot)"
			refused, err = h.hasServices(ctx, v.doubt)
		}
		if err != nil {
			return nil, err
		}
		if refused {
			return fmt.Errorf("the host %.253q is %s, and --allow-url-hosts does not list it", host, v.fault), nil
		}
	}
	return nil, nil
}

// A verdict is what a host's name alone shows. At most one field is set.
type verdict struct {
	fault   string
	service string // of the author's own namespace
	// doubt is a last label that may be a namespace: a Pod's DNS search path completes
	// service.namespace and pod.service.namespace, which look like outside names.
	doubt string
}

func classify(host, namespace, domain string) verdict {
	name, absolute := strings.CutSuffix(host, ".")
	if _, err := netip.ParseAddr(name); err == nil {
		return verdict{fault: "an IP address"}
	}
	name, inCluster := strings.CutSuffix(name, "."+domain)
	labels := strings.Split(name, ".")
	slices.Reverse(labels)
	switch last := labels[0]; {
	case last == "localhost":
		return verdict{fault: "loopback"}
	case last == "svc" && len(labels) > 2 && labels[1] == namespace:
		return verdict{service: labels[2]}
	case inCluster || strings.HasSuffix(name, ".cluster.local") || last == "svc" || last == "pod":
		return verdict{fault: "in the cluster, but not a Service of this namespace"}
	case len(labels) == 1:
		return verdict{fault: "a short name, which resolves in the gateway's namespace"}
	case absolute || len(labels) > 3 || !isLabel(last):
		return verdict{}
	case last == namespace:
		return verdict{service: labels[1]}
	default:
		return verdict{doubt: last}
	}
}

func (h hostRule) isAlias(ctx context.Context, namespace, name string) (_ bool, err error) {
	aliases, known := h.aliases[namespace]
	if !known {
		aliases, err = list(ctx, h.Client, []collection{{resource: "services", namespace: namespace}}, func(svc *service) (*source.Provider, error) {
			if !svc.isAlias() {
				return nil, nil
			}
			return &source.Provider{Name: svc.Metadata.Name}, nil
		})
		h.aliases[namespace] = aliases
	}
	return slices.ContainsFunc(aliases, func(p source.Provider) bool { return p.Name == name }), err
}

func isLabel(s string) bool {
	return len(s) <= 63 && strings.Trim(s, "abcdefghijklmnopqrstuvwxyz0123456789-") == ""
}

func (h hostRule) hasServices(ctx context.Context, namespace string) (bool, error) {
	if found, known := h.inhabited[namespace]; known {
		return found, nil
	}
	p, err := getPage[service](ctx, h.Client, collection{resource: "services", namespace: namespace}, url.Values{"limit": {"1"}})
	switch refusal, _ := errors.AsType[*statusError](err); {
	case err == nil:
		// A page may be empty though more follow.
		h.inhabited[namespace] = p.Metadata.Continue != "" || len(p.Items) > 0 && p.Items[0].Metadata.Namespace == namespace
	case refusal != nil && refusal.Code == http.StatusForbidden:
		h.inhabited[namespace] = !slices.Contains(publicDomains, namespace)
	case refusal != nil && (refusal.Code == http.StatusNotFound || refusal.Code == http.StatusBadRequest):
		h.inhabited[namespace] = false
	default:
		return false, err
	}
	return h.inhabited[namespace], nil
}
