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
		store := state.NewMemory()
		if err := store.Persist(t.TempDir(), slog.New(slog.DiscardHandler)); err != nil {
			t.Fatal(err)
		}
		return store
	}))
}
