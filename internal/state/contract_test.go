package state_test

import (
	"log/slog"
	"testing"

	"github.com/foldmcp/fold/internal/state"
	"github.com/foldmcp/fold/internal/state/statetest"
)

func TestMemoryMeetsTheContract(t *testing.T) {
	statetest.Run(t, statetest.InBubble(func(*testing.T) state.Store { return state.NewMemory() }))
}

func TestDirectoryMeetsTheContract(t *testing.T) {
	statetest.Run(t, statetest.InBubble(func(t *testing.T) state.Store {
		store, err := state.Open(t.TempDir(), slog.New(slog.DiscardHandler))
		if err != nil {
			t.Fatal(err)
		}
		return store
	}))
}
