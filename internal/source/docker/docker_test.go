package docker

import (
	"strings"
	"testing"
)

func TestADaemonThatIsNoUnixSocketIsRefused(t *testing.T) {
	t.Setenv("DOCKER_HOST", "tcp://127.0.0.1:2375")
	if _, err := New("", Route{}).List(t.Context()); err == nil || !strings.Contains(err.Error(), "must name a Unix socket") {
		t.Errorf("got %v", err)
	}
}
