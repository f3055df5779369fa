package cli

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/foldmcp/fold/e2e/internal/rig"
)

func calls(names ...string) (events []string) {
	for _, name := range names {
		events = append(events, fmt.Sprintf(`{"time":"2026-03-04T10:00:00Z","method":"tools/call","name":%q,"decision":"allow","outcome":"ok"}`, name))
	}
	return events
}

func TestReplayJudgesShapedToolsWithoutAskingTheirUpstream(t *testing.T) {
	s, up := newShell(t), rig.Script{}.Start(t)
	s.write("fold.json", `{"upstreams":[{"id":"a","namespace":"a","url":%q,"tools":{"exclude":["drop"],"rename":{"get":"fetch"}}}]}`, up.URL)
	s.stdin = strings.Join(calls("a__put", "fetch", "a__get", "a__drop", "b__put"), "\n")
	s.fold(0, "replay", "--config", "fold.json", "-").has(`3 lost, 0 gained, 2 unchanged`, `tool_renamed`, `tool_excluded`, `unknown_namespace`)
	rig.Equal(t, "requests upstream", len(up.All()), 0)
}

func TestReplayReadsFilesAsToolsSaveThem(t *testing.T) {
	s, events := newShell(t), calls("café", "drop")
	s.write("fold.json", `{"upstreams":[{"id":"a","url":%q}],"policy":{"rules":[{"id":"r","allow":[{"server":"a","names":["café"]}]}]}}`, rig.Script{}.Start(t).URL)
	clean := strings.Join(events, "\n")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for _, s.stdin = range []string{clean, wide, "\ufeff\t" + strings.Join(events, " \r\n \r\n"), strings.ReplaceAll(clean, "é", `\u00e9`)} {
		s.fold(0, "replay", "--config", "fold.json", "-").has(`^2 events: 1 lost, 0 gained, 1 unchanged`)
	}
	s.stdin = "[" + strings.Join(events, ",") + "]"
	s.fold(1, "replay", "--config", "fold.json", "-").has(`one event on each line`)
}
