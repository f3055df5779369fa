package redistest

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/foldmcp/fold/e2e/internal/ports"
)

// A Sentinel is a master, its replica and three sentinels. If the master is
// killed or paused, they promote the replica within a few seconds.
type Sentinel struct {
	Servers   []*Server
	Sentinels []*Server
}

func hostPort(addr string) string { return strings.Replace(addr, ":", " ", 1) }

func addrs(servers []*Server) string {
	var list []string
	for _, s := range servers {
		list = append(list, s.Addr)
	}
	return strings.Join(list, ",")
}

// StartSentinel returns once a failover is possible.
func StartSentinel(t testing.TB) *Sentinel {
	t.Helper()
	master := Start(t)
	replica := Start(t, "replicaof "+hostPort(master.Addr))
	Await(t, "replication", func() bool { return replica.Info("master_link_status") == "up" })
	g := &Sentinel{Servers: []*Server{master, replica}}
	for range 3 {
		g.Sentinels = append(g.Sentinels, start(t, []string{"--sentinel"}, []string{
			"sentinel monitor main " + hostPort(master.Addr) + " 2",
			"sentinel down-after-milliseconds main 1000",
			"sentinel failover-timeout main 2000",
		}))
	}
	for _, s := range g.Sentinels {
		Await(t, "the sentinels to meet", func() bool { return strings.HasSuffix(s.Info("master0"), "slaves=1,sentinels=3") })
	}
	return g
}

// URL is for a gateway.
func (g *Sentinel) URL() string { return "redis+sentinel://" + addrs(g.Sentinels) + "/main" }

// Master returns the server that the first sentinel takes for the master.
func (g *Sentinel) Master() *Server {
	info := g.Sentinels[0].Info("master0")
	return g.Servers[slices.IndexFunc(g.Servers, func(s *Server) bool { return strings.Contains(info, "address="+s.Addr+",") })]
}

// Failover promotes the replica while the master is well, and waits for that.
func (g *Sentinel) Failover() {
	first, old := g.Sentinels[0], g.Master()
	Await(first.t, "a failover to start", func() bool {
		return first.Client.Do(context.Background(), "SENTINEL", "FAILOVER", "main").Err() == nil
	})
	Await(first.t, "a new master", func() bool { return g.Master() != old })
}

// A Cluster is three masters, each with a replica that takes over if it is killed or paused.
type Cluster struct{ Masters, Replicas []*Server }

// StartCluster returns once every slot is served and a failover is possible.
func StartCluster(t testing.TB) *Cluster {
	t.Helper()
	var all []*Server
	for range 6 {
		gossip := ports.Free(t)
		s := Start(t, "cluster-enabled yes", "cluster-port "+gossip, "cluster-node-timeout 1500", "cluster-replica-validity-factor 0")
		s.Do("CLUSTER", "SET-CONFIG-EPOCH", len(all)+1)
		host, port, _ := net.SplitHostPort(s.Addr)
		for _, other := range all {
			other.Do("CLUSTER", "MEET", host, port, gossip)
		}
		all = append(all, s)
	}
	c := &Cluster{all[:3], all[3:]}
	for i, master := range c.Masters {
		master.Do("CLUSTER", "ADDSLOTSRANGE", i*16384/3, (i+1)*16384/3-1)
	}
	for i, replica := range c.Replicas {
		id := c.Masters[i].Do("CLUSTER", "MYID")
		Await(t, "a replica to meet its master", func() bool { return replica.Client.ClusterReplicate(context.Background(), id).Err() == nil })
	}
	for _, replica := range c.Replicas {
		Await(t, "replication", func() bool { return replica.Info("master_link_status") == "up" })
	}
	for _, s := range all {
		Await(t, "the cluster to form", func() bool {
			return strings.Contains(s.Do("CLUSTER", "INFO"), "cluster_state:ok") && strings.Count(s.Do("CLUSTER", "NODES"), "slave") == 3
		})
	}
	return c
}

// URL is for a gateway.
func (c *Cluster) URL() string { return "redis+cluster://" + addrs(c.Masters) }

// Holder returns which of the masters was given the keys of a prefix.
func (c *Cluster) Holder(prefix string) int {
	var slot int
	_, err := fmt.Sscan(c.Masters[0].Do("CLUSTER", "KEYSLOT", prefix), &slot)
	c.Masters[0].check(err)
	return (3*slot + 2) / 16384
}
