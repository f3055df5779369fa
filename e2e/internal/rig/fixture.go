package rig

import (
	"context"
	"net/http"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A Fixture is a go-sdk server of one era with every feature. What it returns begins with its name.
//
// It has the prompt greet (argument who, with completion), the resource NAME://readme, the
// template NAME://doc/{id}, and the tools of [Fixture.addTools].
type Fixture struct {
	*Server
	MCP    *mcp.Server
	Name   string
	Events Record[string] // "call TOOL", "cancelled", "subscribe URI", "unsubscribe URI" and "roots changed"

	revision Revision
}

// NewFixture starts a fixture. name must be usable as a URI scheme. A stateless one, as is
// the SDK's default, also answers the handshake, but without a session.
func NewFixture(t testing.TB, name string, revision Revision) *Fixture {
	t.Helper()
	f := &Fixture{Name: name, revision: revision}
	f.MCP = mcp.NewServer(&mcp.Implementation{Name: name, Version: "1"}, &mcp.ServerOptions{
		Instructions:              "Instructions of " + name + ".",
		SupportedProtocolVersions: Pick(revision, []string{string(revision)}, nil),
		RootsListChangedHandler:   func(context.Context, *mcp.RootsListChangedRequest) { f.Events.Add("roots changed") },
		SubscribeHandler: func(_ context.Context, r *mcp.SubscribeRequest) error {
			f.Events.Add("subscribe " + r.Params.URI)
			return nil
		},
		UnsubscribeHandler: func(_ context.Context, r *mcp.UnsubscribeRequest) error {
			f.Events.Add("unsubscribe " + r.Params.URI)
			return nil
		},
		CompletionHandler: func(_ context.Context, r *mcp.CompleteRequest) (*mcp.CompleteResult, error) {
			value := name + " " + r.Params.Ref.Name + r.Params.Ref.URI + " " + r.Params.Argument.Value
			return &mcp.CompleteResult{Completion: mcp.CompletionResultDetails{Values: []string{value}}}, nil
		},
	})
	f.addTools()
	f.AddPrompt("greet")
	f.AddResource(name + "://readme")
	f.MCP.AddResourceTemplate(&mcp.ResourceTemplate{Name: "doc", URITemplate: name + "://doc/{id}"}, f.read)
	t.Cleanup(f.closeSessions)
	f.Server = Serve(t, f.handler())
	return f
}

func (f *Fixture) handler() http.Handler {
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return f.MCP },
		&mcp.StreamableHTTPOptions{Stateless: f.revision >= Stateless, PropagateRequestCancellation: true})
}

func (f *Fixture) closeSessions() {
	for session := range f.MCP.Sessions() {
		// Close waits for the session's calls, which can be waiting for a client that has gone.
		go func() { _ = session.Close() }()
	}
}

// Restart kills the fixture if it runs, and starts it again without its sessions.
func (f *Fixture) Restart() {
	f.Kill()
	f.closeSessions()
	f.Listen(f.handler())
}

// AddPrompt adds a prompt that says "NAME greets WHO".
func (f *Fixture) AddPrompt(name string) {
	f.MCP.AddPrompt(&mcp.Prompt{Name: name, Arguments: []*mcp.PromptArgument{{Name: "who"}}},
		func(_ context.Context, r *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
			text := &mcp.TextContent{Text: f.Name + " greets " + r.Params.Arguments["who"]}
			return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user", Content: text}}}, nil
		})
}

// AddResource adds a resource that says "NAME holds URI".
func (f *Fixture) AddResource(uri string) {
	f.MCP.AddResource(&mcp.Resource{Name: uri, URI: uri}, f.read)
}

func (f *Fixture) read(_ context.Context, r *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
	uri := r.Params.URI
	if uri == f.Name+"://doc/missing" {
		return nil, f.notFound(uri)
	}
	return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: uri, Text: f.Name + " holds " + uri}}}, nil
}
