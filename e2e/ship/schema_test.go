package ship

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tailscale/hujson"

	"github.com/foldmcp/fold/pkg/config"
)

var update = flag.Bool("update", false, "rewrite the chart's values schema")

// embed puts the gateway's schema into the chart's, less the demands that the chart meets itself.
// A stdio server's upstream has every field but its id and address.
const embed = `[
	{"op": "replace", "path": "/definitions/config", "value": %s},
	{"op": "remove", "path": "/definitions/config/$schema"},
	{"op": "remove", "path": "/definitions/config/anyOf"},
	{"op": "remove", "path": "/definitions/config/properties/discovery/required"},
	{"op": "replace", "path": "/definitions/stdioUpstream", "value": {"type": "object", "additionalProperties": false, "properties": {%s}}}
]`

func TestValuesSchemaHoldsTheGatewaysSchema(t *testing.T) {
	const path = chart + "/values.schema.json"
	gateway, err := hujson.Parse([]byte(strings.ReplaceAll(string(config.Schema), `"#/`, `"#/definitions/config/`)))
	must(t, err)
	const upstream = "/properties/upstreams/items/properties"
	var fields []string
	for _, member := range gateway.Find(upstream).Value.(*hujson.Object).Members {
		if name := member.Name.Value.(hujson.Literal).String(); name != "id" && name != "url" && name != "urls" {
			fields = append(fields, fmt.Sprintf(`%q: {"$ref": "#/definitions/config%s/%s"}`, name, upstream, name))
		}
	}
	have := read(t, path)
	values, err := hujson.Parse([]byte(have))
	must(t, err, values.Patch(fmt.Appendf(nil, embed, gateway.Pack(), strings.Join(fields, ","))))
	want := jsontext.Value(values.Pack())
	must(t, want.Indent(jsontext.WithIndent("  ")))
	want = append(want, '\n')

	if *update {
		must(t, os.WriteFile(path, want, 0o644))
	} else if string(have) != string(want) {
		t.Error("charts/fold/values.schema.json is behind the gateway's schema; run: make chart-schema")
	}
}
