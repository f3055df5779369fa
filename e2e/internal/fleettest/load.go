package fleettest

import (
	"io"
	"net/http"
	"sync"
	"testing"

	"github.com/foldmcp/fold/e2e/internal/rig"
)

// Load runs the clients at once, on connections that stay open. Each calls the tool echo
// until more declines a reply: the body or, if the connection failed, the error's text.
func Load(t testing.TB, clients []*rig.Client, more func(reply rig.JSON) bool) {
	transport := &http.Transport{MaxIdleConnsPerHost: len(clients)}
	defer transport.CloseIdleConnections()
	call := func(c *rig.Client) (rig.JSON, error) {
		response, err := transport.RoundTrip(c.NewRequest(http.MethodPost, c.Message("tools/call", `{"name":"echo","arguments":{}}`)))
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		return rig.JSON(body), err
	}
	var running sync.WaitGroup
	for _, c := range clients {
		running.Go(func() {
			for t.Context().Err() == nil {
				reply, err := call(c)
				if err != nil {
					reply = rig.JSON(err.Error())
				}
				if !more(reply) {
					return
				}
			}
		})
	}
	running.Wait()
}
