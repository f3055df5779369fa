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
	inhabited map[string]bool // by namespace: it has Services, or may have
}

// check returns why the endpoints are refused, or an error if the API fails.
func (h hostRule) check(ctx context.Context, namespace string, endpoints []string) (refusal, err error) {
	var asked []string
	for _, endpoint := range endpoints {
		u, err := url.Parse(endpoint)
		if err != nil || u.Host == "" || config.MatchHost(h.URLHosts, u.Hostname()) {
			continue // validation reports what is not a URL
		}
		host := strings.ToLower(u.Hostname())
		what, doubt := classify(host, namespace, h.Domain)
		if doubt != "" && !slices.Contains(asked, doubt) {
			if asked = append(asked, doubt); len(asked) > maxShortDomains {
				return fmt.Errorf("its URLs are in more than %d top-level domains; end their hosts with a dot", maxShortDomains), nil
			}
			if inside, err := h.hasServices(ctx, doubt); err != nil {
				return nil, err
			} else if inside {
				what = "possibly a Service in the namespace " + doubt + " (an outside name can end with a dot)"
			}
		}
		if what != "" {
			return fmt.Errorf("the host %.253q is %s, and --allow-url-hosts does not list it", host, what), nil
		}
	}
	return nil, nil
}

// classify says what is wrong with a lower-case host. A Pod's DNS search path
// completes service.namespace and pod.service.namespace, which look like
// outside names, so for those it returns the namespace that is in doubt.
func classify(host, namespace, domain string) (what, doubt string) {
	name, absolute := strings.CutSuffix(host, ".")
	if _, err := netip.ParseAddr(name); err == nil {
		return "an IP address", ""
	}
	name, inCluster := strings.CutSuffix(name, "."+domain)
	labels := strings.Split(name, ".")
	last := labels[len(labels)-1]
	switch {
	case last == "localhost":
		return "loopback", ""
	case last == "svc" && len(labels) > 2 && labels[len(labels)-2] == namespace:
		return "", ""
	case inCluster || strings.HasSuffix(name, ".cluster.local") || last == "svc" || last == "pod":
		return "in the cluster, but not a Service of this namespace", ""
	case len(labels) == 1:
		return "a short name, which resolves in the gateway's namespace", ""
	case !absolute && len(labels) <= 3 && last != namespace && isLabel(last):
		return "", last
	}
	return "", ""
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
		h.inhabited[namespace] = len(p.Items) > 0 && p.Items[0].Metadata.Namespace == namespace
	case refusal != nil && refusal.Code == http.StatusForbidden:
		h.inhabited[namespace] = !slices.Contains(publicDomains, namespace)
	case refusal != nil && (refusal.Code == http.StatusNotFound || refusal.Code == http.StatusBadRequest):
		h.inhabited[namespace] = false
	default:
		return false, err
	}
	return h.inhabited[namespace], nil
}
