package gateway_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/foldmcp/fold/pkg/config"
	"github.com/foldmcp/fold/pkg/gateway"
)

// A gateway in front of one MCP server, and a client that calls a tool through it.
func Example() {
	ctx := context.Background()
	upstream := httptest.NewServer(greeter())
	defer upstream.Close()

	g, err := gateway.New(&config.Config{
		Upstreams: []config.Upstream{{ID: "greeter", Namespace: "greeter", URL: upstream.URL}},
	}, gateway.Options{})
	if err != nil {
		log.Panic(err)
	}
	server := httptest.NewServer(g.Handler())
	defer func() {
		g.Drain(ctx) // ends the idle streams, which the server would wait for
		server.Close()
		if err := g.Close(ctx); err != nil {
			log.Print(err)
		}
	}()

	client := mcp.NewClient(&mcp.Implementation{Name: "example"}, nil)
	session, err := client.Connect(ctx, &mcp.StreamableClientTransport{Endpoint: server.URL + "/mcp"}, nil)
	if err != nil {
		log.Panic(err)
	}
	defer session.Close()
	result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "greeter__greet", Arguments: map[string]string{"name": "world"}})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(result.Content[0].(*mcp.TextContent).Text)
	// Output: Hello, world.
}

func greeter() http.Handler {
	type arguments struct {
		Name string `json:"name"`
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "greeter"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "greet"}, func(_ context.Context, _ *mcp.CallToolRequest, in arguments) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "Hello, " + in.Name + "."}}}, nil, nil
	})
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
}
