//go:build real

package ship

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/foldmcp/fold/e2e/internal/proc"
	"github.com/foldmcp/fold/e2e/internal/rig"
)

func TestChartRefuses(t *testing.T) {
	t.Parallel()
	out, _ := exec.Command("helm", "template", chart).CombinedOutput()
	rig.Contains(t, string(out), "there is nothing to serve")

	const redis, upstream = "redis.urlSecret.name=redis,", "config.upstreams[0]."
	for set, want := range map[string]string{
		"replicas=2":               "more than one replica needs Redis",
		"autoscaling.enabled=true": "more than one replica needs Redis",
		"replicaCount=2":           "replicaCount",
		upstream + "nameSpace=a":   "nameSpace",

		"stdio.servers.a.command={a},stdio.servers.a.upstream.cacheTtlMs=soon": "cacheTtlMs",
		"stdio.servers.search.command={a}":                                     "the id search twice",
		"discovery.enabled=true":                                               "search needs a namespace",
		"config.discovery.intervalMs=1000":                                     "needs a url",
		"config.server.redisUrl=redis://redis":                                 "put the URL in a Secret",
		"metrics.port=8080":                                                    "metrics.port is taken",
		"ingress.enabled=true,ingress.hosts={mcp.example.com}":                 "set config.auth.mode",
		"service.type=LoadBalancer":                                            "set config.auth.mode",
		redis + "replicas=2,state.existingClaim=mine":                          "cannot share",
		"config.audit.sinks[0].type=file,config.audit.sinks[0].path=/audit":    "under /var/lib/fold",
		upstream + "auth.strategy=static," + upstream + "auth.secretRef=KEY":   "set config.auth.mode to required or, if that is meant, to disabled\n- config names the variable KEY",
	} {
		out, err := exec.Command("helm", "template", chart, "--values", chart+"/ci/single-values.yaml", "--set", set).CombinedOutput()
		if err == nil {
			t.Errorf("the chart accepts %s", set)
		} else {
			rig.Contains(t, string(out), want)
		}
	}
}

func TestHotReloadRollsPodsOnlyForFixedSections(t *testing.T) {
	t.Parallel()
	secretName := func(set string) string {
		out, err := exec.Command("helm", "template", chart, "--values", chart+"/ci/single-values.yaml", "--set", set).CombinedOutput()
		name := regexp.MustCompile(`-config-[0-9a-f]{8}`).Find(out)
		if err != nil || name == nil {
			t.Fatalf("%s: %v\n%s", set, err, out)
		}
		return string(name)
	}
	before := secretName("hotReload=true")
	for set, rolls := range map[string]bool{
		"config.views[0].id=docs":                  false,
		"config.hook.url=https://hook.example.com": false,
		"config.pinning.lockFile=/etc/fold.lock":   false,
		"config.routing.pageSize=10":               true,
	} {
		rig.Equal(t, "a rollout for "+set, secretName("hotReload=true,"+set) != before, rolls)
	}
}

// Each YAML example is a whole file of values, and goes through the page's own command for validation.
func TestDeploymentExamples(t *testing.T) {
	t.Parallel()
	page := string(read(t, root+"/docs/deployment.md"))
	command := regexp.MustCompile("(?s)```sh\n(FOLD_CONFIG=.*?)```").FindStringSubmatch(page)
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(page, -1)
	if command == nil || examples == nil {
		t.Fatal("the page has lost its examples")
	}
	repository, err := filepath.Abs(root)
	must(t, err)
	for _, example := range examples {
		dir := t.TempDir()
		write(t, dir, "values.yaml", example[1])
		run(t, dir, []string{"REPOSITORY=" + repository, "BIN=" + filepath.Dir(proc.Binary(t, "fold"))},
			"sh", "-ec", `ln -s "$REPOSITORY/charts" .; PATH=$BIN:$PATH; `+command[1])
	}
	run(t, root, nil, proc.Binary(t, "fold"), "--validate", "--config", "examples/compose/fold.config.json")
}
