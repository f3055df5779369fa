//go:build real

package cli

import (
	"strings"
	"testing"

	"github.com/foldmcp/fold/e2e/internal/redistest"
	"github.com/foldmcp/fold/e2e/internal/rig"
)

func TestCheckReachesRedisAndLeavesOnlyAMarker(t *testing.T) {
	s, redis := newShell(t), redistest.Start(t)
	s.write("fold.json", `{"server":{"redisUrl":%q},"upstreams":[{"id":"a","url":%q}]}`, redis.URL(), rig.Script{}.Start(t).URL)
	s.fold(0, "check", "--config", "fold.json").has(`^redis .* yes`)
	if keys := redis.Do("KEYS", "*"); strings.Contains(keys, " ") || !strings.Contains(keys, ":instance:") {
		t.Errorf("Redis has the keys %s", keys)
	}
}
