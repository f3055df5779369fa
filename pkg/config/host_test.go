package config

import "testing"

func TestMatchHost(t *testing.T) {
	patterns := []string{"Key.example.com", "*.svc.local", "::1", "127.0.0.1"}
	for host, want := range map[string]bool{
		"key.EXAMPLE.com.:443": true, "a.b.SVC.local": true, "::1": true, "[::1]:8080": true, "127.0.0.1:80": true,
		"": false, "svc.local": false, ".svc.local": false, "evilsvc.local": false, "a.svc.local.evil.example": false,
		"a.key.example.com": false, "\u212aey.example.com": false, "::2%.svc.local": false, "::1:80": false,
		"evil.example/.svc.local": false, "key.example.com:x@evil.example": false,
	} {
		if got := MatchHost(patterns, host); got != want {
			t.Errorf("%q: got %v", host, got)
		}
	}
	if MatchHost(nil, "a") || !MatchHost([]string{"*"}, "a") {
		t.Error(`no pattern must match nothing, and "*" everything`)
	}
	if n := testing.AllocsPerRun(10, func() { MatchHost(patterns, "a.svc.local:80") }); n != 0 {
		t.Errorf("%v allocations for each request", n)
	}
}

func TestIsLoopback(t *testing.T) {
	for host, want := range map[string]bool{
		"LocalHost.": true, "127.8.0.1": true, "::1": true, "[::1]:80": true, "::ffff:127.0.0.1": true,
		"": false, "0.0.0.0": false, "::": false, "localhost.example.com": false, "127.0.0.1.example.com": false,
	} {
		if got := IsLoopback(host); got != want {
			t.Errorf("%q: got %v", host, got)
		}
	}
}
