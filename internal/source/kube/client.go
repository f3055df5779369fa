// Package kube lists labelled Services and annotated Pods over the plain HTTP API of Kubernetes.
//
// Start with [Connect], then make a [Services] or a [Pods].
package kube

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/foldmcp/fold/internal/source"
	"github.com/foldmcp/fold/pkg/config"
)

const (
	accountDir   = "/var/run/secrets/kubernetes.io/serviceaccount/"
	pageSize     = "500"
	maxPages     = 2000
	maxPageBytes = 256 << 20
	maxObjects   = 100_000
	pageTimeout  = 30 * time.Second
)

// Access says how to reach the API. Its zero value is the Pod's own service account.
type Access struct{ API, TokenFile, CAFile string }

// A Client reads from one API server.
type Client struct {
	http      *http.Client
	base      string
	tokenFile string
}

// Connect checks the settings. It sends nothing.
func Connect(a Access) (*Client, error) {
	if a.API == "" {
		host := os.Getenv("KUBERNETES_SERVICE_HOST")
		if host == "" {
			return nil, errors.New("not running in a Kubernetes Pod; set --kube-api, for example to the address of kubectl proxy")
		}
		a.API = "https://" + net.JoinHostPort(host, cmp.Or(os.Getenv("KUBERNETES_SERVICE_PORT"), "443"))
	}
	api, err := url.Parse(a.API)
	switch {
	case err != nil || api.Host == "" || api.User != nil || api.Scheme != "http" && api.Scheme != "https":
		return nil, errors.New("--kube-api must be an http:// or https:// URL without a user name")
	case api.Scheme == "https":
		a.TokenFile, a.CAFile = cmp.Or(a.TokenFile, mounted("token")), cmp.Or(a.CAFile, mounted("ca.crt"))
	case a.TokenFile != "" && !config.IsLoopback(api.Hostname()):
		return nil, errors.New("--token-file needs an https:// --kube-api, unless that is loopback")
	}
	transport := &http.Transport{
		Proxy:             http.ProxyFromEnvironment,
		ForceAttemptHTTP2: true,
		// Without pings, every list would wait on a connection that has died silently.
		HTTP2:               &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
		TLSHandshakeTimeout: 10 * time.Second,
	}
	if a.CAFile != "" {
		pem, err := os.ReadFile(a.CAFile)
		if err != nil {
			return nil, fmt.Errorf("--ca-file: %w", err)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--ca-file: %s holds no PEM certificate", a.CAFile)
		}
	}
	client := &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return &Client{http: client, base: strings.TrimSuffix(a.API, "/"), tokenFile: a.TokenFile}, nil
}

func mounted(name string) string {
	if _, err := os.Stat(accountDir + name); err != nil {
		return ""
	}
	return accountDir + name
}

// A statusError is the API's refusal.
type statusError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (e *statusError) Error() string {
	return fmt.Sprintf("the Kubernetes API answered %d: %.500s", e.Code, cmp.Or(e.Message, http.StatusText(e.Code)))
}

// collection is the objects of one kind that a source selects.
type collection struct{ resource, namespace, selector string }

func (c *Client) get(ctx context.Context, of collection, query url.Values) (io.ReadCloser, error) {
	path := "/api/v1/"
	if of.namespace != "" {
		path += "namespaces/" + url.PathEscape(of.namespace) + "/"
	}
	if of.selector != "" {
		query.Set("labelSelector", of.selector)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.base+path+of.resource+"?"+query.Encode(), nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", "application/json")
	if c.tokenFile != "" { // read each time, because the kubelet rotates it
		token, err := os.ReadFile(c.tokenFile)
		if err != nil {
			return nil, fmt.Errorf("--token-file: %w", err)
		}
		req.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, fmt.Errorf("the Kubernetes API: %w", errors.Unwrap(err))
	}
	if resp.StatusCode != http.StatusOK {
		defer resp.Body.Close()
		refusal := new(statusError)
		_ = json.UnmarshalRead(io.LimitReader(resp.Body, 64<<10), refusal) // a proxy's page has no message
		refusal.Code = resp.StatusCode
		return nil, refusal
	}
	return resp.Body, nil
}

type page[T any] struct {
	Kind     string `json:"kind"`
	Metadata struct {
		Continue        string `json:"continue"`
		ResourceVersion string `json:"resourceVersion"`
	} `json:"metadata"`
	Items []T `json:"items"`
}

type metadata struct {
	Name              string            `json:"name"`
	Namespace         string            `json:"namespace"`
	Annotations       map[string]string `json:"annotations"`
	DeletionTimestamp string            `json:"deletionTimestamp"`
}

func (m *metadata) origin() string { return m.Namespace + "/" + m.Name }

func getPage[T any](ctx context.Context, c *Client, of collection, query url.Values) (*page[T], error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	body, err := c.get(ctx, of, query)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	var p page[T]
	if err := json.UnmarshalRead(io.LimitReader(body, maxPageBytes), &p); err != nil {
		return nil, fmt.Errorf("reading the list of %s: %w", of.resource, err)
	}
	if p.Items == nil && !strings.HasSuffix(p.Kind, "List") {
		return nil, fmt.Errorf("the Kubernetes API did not answer with a list of %s", of.resource)
	}
	return &p, nil
}

// list maps every object of the collections, page by page, and leaves out those that convert to nil.
func list[T any](ctx context.Context, c *Client, all []collection, convert func(*T) (*source.Provider, error)) ([]source.Provider, error) {
	var providers []source.Provider
	for _, of := range all {
		query := url.Values{"limit": {pageSize}}
		for pages := 1; ; pages++ {
			p, err := getPage[T](ctx, c, of, query)
			if err != nil {
				return nil, err
			}
			for i := range p.Items {
				if provider, err := convert(&p.Items[i]); err != nil {
					return nil, err
				} else if provider != nil {
					providers = append(providers, *provider)
				}
			}
			if len(providers) > maxObjects || pages > maxPages {
				return nil, fmt.Errorf("more than %d %s or %d pages of them; narrow the selector or the namespaces", maxObjects, of.resource, maxPages)
			}
			if p.Metadata.Continue == "" {
				break
			}
			query.Set("continue", p.Metadata.Continue)
		}
	}
	return providers, nil
}

// A Scope selects objects, and says how their ids are made.
type Scope struct {
	Client     *Client
	Namespaces []string // none is all
	Selector   string
	Unprefixed bool // ids do not carry their namespace
}

func (s *Scope) collections(resource string) []collection {
	if len(s.Namespaces) == 0 {
		return []collection{{resource, "", s.Selector}}
	}
	var all []collection
	for _, namespace := range slices.Compact(slices.Sorted(slices.Values(s.Namespaces))) {
		all = append(all, collection{resource, namespace, s.Selector})
	}
	return all
}
