package governance

import (
	"net/http"
	"testing"

	"github.com/foldmcp/fold/e2e/internal/rig"
)

// The document has each section in the shape that people write first, comments and all.
func TestAFullyGovernedDocumentServes(t *testing.T) {
	inBothEras(t, func(t *testing.T, w *world) {
		var paths rig.Record[string]
		sink := rig.Serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { paths.Add(r.URL.Path) }))
		const document = `{
		  "upstreams": [%[1]s, %[2]s],
		  "auth": {
		    "mode": "required", // otherwise anyone gets in
		    "resource": "https://gw.example.com", // what tokens must be for
		    "issuers": [{ "issuer": "%[3]s", "jwksUri": "%[3]s/.well-known/jwks.json", "groupsClaim": "roles", "mode": %[5]q }],
		    "ema": {
		      "idpIssuer": "%[3]s", "idpJwksUri": "%[3]s/.well-known/jwks.json",
		      "signingKeyRef": "EMA_KEY", // a variable with a PEM key
		      "tokenTtlSec": 600, "tokenRateLimitPerMinute": 600
		    }
		  },
		  "policy": { "defaultDecision": "deny", "rules": [
		    { "id": "by-group", "subjects": { "issuers": ["%[3]s"], "groups": ["sales"] }, "allow": [
		      { "server": "crm", "methods": ["tools/call"], "names": ["get_*", "add_note"] }] },
		    { "id": "by-claim", "subjects": { "claims": { "dept": "sales", "mfa": true } }, "allow": [{ "server": "billing" } /* all of it */] }
		  ] },
		  "tenants": [{
		    "id": "acme", "subjects": { "claims": { "org_id": "acme-eu" } }, "upstreams": ["billing", "crm"],
		    "budget": { "period": "month", "upstreamCalls": 500000 }, "rateLimit": { "requestsPerMinute": 2000 } // for all its people
		  }],
		  "audit": { "sinks": [{ "type": "stdout" }, { "type": "webhook", "url": "%[4]s/ingest", "headers": { "x-api-key": "..." } }] },
		  "tracing": { "otlpEndpoint": "%[4]s", "serviceName": "fold", "sampleRatio": 1.0 } // no path
		}`
		ann := claims{"roles": []string{"sales"}, "dept": "sales", "mfa": true, "org_id": "acme-eu"}
		for _, mode := range []string{"direct", "exchange"} {
			w.Gateway = w.options.Start(t, document, w.store("crm"), w.store("billing"), w.idp.URL, sink.Base, mode)
			token := w.idp.Token("ann", ann)
			if mode == "exchange" {
				token = w.redeem(w.idp.IDJAG("ann", ann)).Body.Text("access_token")
			}
			rig.Same(t, mode, tools(w.connect(token)), "crm__get_a", "crm__get_b", "billing__get_a", "billing__get_b", "billing__drop")
			w.Stop()
		}
		seen := map[string]bool{}
		for _, path := range paths.All() {
			seen[path] = true
		}
		rig.Equal(t, "events and spans were sent", seen["/ingest"] && seen["/v1/traces"], true)
	})
}
