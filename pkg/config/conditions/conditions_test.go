package conditions

import (
	"errors"
	"testing"

	"github.com/foldmcp/fold/pkg/config"
)

func TestAConditionThatDoesNotCompileIsReportedWhereItStands(t *testing.T) {
	_, err := config.Parse([]byte(`{"upstreams": [{"id": "a", "url": "http://a"}], "policy": {"rules": [{"id": "r",
		"allow": [{"server": "a", "when": "args.amount > 100"}],
		"deny": [{"server": "a", "when": "arg.amount > 100"}]}]}}`))
	got, _ := errors.AsType[config.Errors](err)
	if len(got) != 1 || got[0].Path != "policy.rules[0].deny[0].when" || got[0].Line != 3 {
		t.Errorf("got %v", err)
	}
}
