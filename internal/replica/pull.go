package replica

import (
	"slices"

	"github.com/samplestore/samplestore/internal/state"
)

// PlanPull decides what a pull leaves in the store.
//
//	New work in            Result
//	neither, or the remote the wanted part of the remote's state, with what the store has brought up to date
//	the store              nothing if it has what is wanted, and otherwise refused unless forced
//	both                   refused unless forced
func PlanPull(local, remote Side, want Selection, force bool) (plan Plan, err error) {
	ours, err := loadDescent(local)
	if err != nil {
		return plan, err
	}
	theirs, err := loadDescent(remote)
	if err != nil {
		return plan, err
	}
	// A partial copy may continue a state and yet lack some of it.
	covered := theirs.Partial == nil || ours.LastWork().Commits == 0 ||
		ours.Partial != nil && (ours.Partial.ID == theirs.Partial.ID || ours.Partial.Within == theirs.Partial.ID)
	switch {
	case force || covered && theirs.continues(ours.LastWork()):
	case ours.continues(theirs.LastWork()):
		return Plan{Ahead: true}, checkHeld(local, remote, want)
	case theirs.continues(ours.LastWork()):
		return plan, conflictf("the remote holds a partial pull, which lacks some of the store; pull to another path")
	default:
		return plan, conflictf("%s; pull to another path, or force the pull to discard what only the store has", divergence(&ours, &theirs))
	}
	chosen := &theirs.Root
	plan.Root = remote.Root
	if !everything(want) {
		chosen, err = choose(local, remote, want, force, &plan)
	}
	if err != nil || local.Root.IsZero() {
		return plan, err
	}
	if !force && ours.continues(theirs.ID()) && ours.Partial.Identity() == chosen.Partial.Identity() {
		return Plan{}, nil
	}
	plan.SameContents = ours.Head == chosen.Head &&
		slices.Equal(ours.CatalogPages, chosen.CatalogPages) && slices.Equal(ours.HistoryPages, chosen.HistoryPages)
	return plan, nil
}

func everything(want Selection) bool {
	return len(want.Objects) == 0 && !want.Datasets && want.Checkpoint == ""
}

func allData(want Selection) bool { return want.Datasets || len(want.Objects) == 0 }

// checkHeld refuses a pull into a store that is ahead of the remote, unless the store is already as wanted.
func checkHeld(local, remote Side, want Selection) error {
	ours, err := loadView(local)
	if err != nil {
		return err
	}
	theirs, err := loadView(remote)
	if err != nil {
		return err
	}
	if err := theirs.lacks(Selection{Checkpoint: want.Checkpoint}); err != nil {
		return err
	}
	if want.Checkpoint != "" && want.Checkpoint != state.Latest && !sameCheckpoint(theirs.History.Lookup(want.Checkpoint), ours.History.Resumable()) {
		return conflictf("the store has work that the remote lacks, which going back to checkpoint %q would discard; "+
			"push first, roll back, pull to another path, or force the pull", want.Checkpoint)
	}
	partial := ours.Partial != nil && ours.Partial.Identity() != theirs.Partial.Identity()
	leftOut := partial && (everything(want) || allData(want) && len(ours.Partial.Objects) > 0 || want.Checkpoint != "" && !ours.hasRun())
	behind := partial && want.Checkpoint == state.Latest && ours.isOffLine(&theirs.Saved)
	if leftOut || behind || ours.lacks(Selection{Objects: want.Objects}) != nil {
		return conflictf("the store has work that the remote lacks, so nothing can be added to it; push first, or pull to another path")
	}
	return nil
}
