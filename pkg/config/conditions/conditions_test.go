package conditions

import (
	"errors"
	"os/exec"
	"strings"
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

func TestOnlyTheGatewayCarriesTheCompiler(t *testing.T) {
	for program, want := range map[string]bool{"fold": true, "fold-stdio": false, "fold-discovery": false} {
		deps, err := exec.Command("go", "list", "-deps", "github.com/foldmcp/fold/cmd/"+program).Output()
		if got := strings.Contains(string(deps), "cel-go"); err != nil || got != want {
			t.Errorf("%s carries it: %v, %v", program, got, err)
		}
	}
}
