package audit

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/state"
)

// The numbered invariants of docs/format.md.
const (
	InvariantPages = iota + 1
	InvariantHashes
	InvariantPresence
	InvariantIDs
	InvariantNames
	InvariantRecords
	InvariantTotals
	InvariantKeys
	InvariantSlots
	InvariantBlobs
	InvariantArrays
	InvariantLoaders
	InvariantSources
)

// A Damage is one thing that is wrong in a store.
type Damage struct {
	// Invariant is the number, in docs/format.md, of the rule that is broken.
	Invariant int `json:"invariant"`
	// Kind and Name are empty for damage to the file's own structure, or to a list of objects.
	Kind state.Kind `json:"kind,omitempty"`
	Name string     `json:"name,omitempty"`
	// Checkpoints lists those that have the damage, and Head says that the saved run state has it.
	Checkpoints []int `json:"checkpoints,omitempty"`
	Head        bool  `json:"head,omitempty"`
	// Count rows, or slots of a reservoir, cannot be read. Rows has the first and last of each run of them.
	Count int      `json:"count,omitempty"`
	Rows  [][2]int `json:"rows,omitempty"`
	// Keys has the keys of those rows, unless they were destroyed too, up to 100,000 for one Damage.
	Keys   []string `json:"keys,omitempty"`
	Detail string   `json:"detail"`
	// Outcome says what Salvage did about it, and Lost that the new store lacks something.
	Outcome string `json:"outcome,omitempty"`
	Lost    bool   `json:"lost,omitempty"`
}

// MaxKeys bounds the keys of one Damage.
const MaxKeys = 100_000

// Broken returns the damage that breaks an invariant.
func Broken(invariant int, format string, args ...any) Damage {
	return Damage{Invariant: invariant, Detail: strings.TrimSuffix(fmt.Sprintf(format, args...), ": "+errs.ErrCorrupt.Error())}
}

// AddRows notes rows from to to-1, which follow those already noted.
func AddRows(d *Damage, from, to int) {
	d.Count += to - from
	if len(d.Rows) > 0 && d.Rows[len(d.Rows)-1][1] == from-1 {
		d.Rows[len(d.Rows)-1][1] = to - 1
	} else {
		d.Rows = append(d.Rows, [2]int{from, to - 1})
	}
}

// String describes the damage in one line.
func (d Damage) String() string {
	var parts, places, runs []string
	if d.Kind != "" {
		parts = append(parts, fmt.Sprintf("%s %q", d.Kind, d.Name))
	}
	if d.Head {
		places = append(places, "the saved run state")
	}
	var ids []string
	for _, id := range d.Checkpoints {
		ids = append(ids, "checkpoint "+strconv.Itoa(id))
	}
	if ids != nil {
		places = append(places, errs.FirstFew(ids))
	}
	if places != nil {
		parts = []string{strings.Join(append(parts, strings.Join(places, ", ")), " in ")}
	}
	parts = append(parts, fmt.Sprintf("%s (invariant %d)", d.Detail, d.Invariant))
	line := strings.Join(parts, ": ")
	for _, run := range d.Rows {
		runs = append(runs, strconv.Itoa(run[0]))
		if run[1] > run[0] {
			runs[len(runs)-1] += "-" + strconv.Itoa(run[1])
		}
	}
	noun := "row"
	if d.Kind == state.KindReservoir {
		noun = "slot"
	}
	line += listed(noun, d.Count, runs)
	if len(d.Keys) > 1 && d.keysAreRows() {
		line += ", which are also their keys"
	} else {
		keys := make([]string, len(d.Keys))
		for i, key := range d.Keys {
			keys[i] = strconv.Quote(key)
		}
		line += listed("key", len(keys), keys)
	}
	if d.Outcome != "" {
		line += "; " + d.Outcome
	}
	return line
}

func (d Damage) keysAreRows() bool {
	keys := d.Keys
	for _, run := range d.Rows {
		for row := run[0]; row <= run[1] && len(keys) > 0; row, keys = row+1, keys[1:] {
			if batch.ParseRow(keys[0]) != row {
				return false
			}
		}
	}
	return len(d.Keys) == min(d.Count, MaxKeys)
}

func listed(noun string, count int, items []string) string {
	switch count {
	case 0:
		return ""
	case 1:
		return fmt.Sprintf("; %s %s", noun, items[0])
	}
	return fmt.Sprintf("; %d %ss: %s", count, noun, strings.Join(items, ", "))
}

// Of returns a copy of damage that names its object.
func Of(o state.Object, damage []Damage) []Damage {
	damage = slices.Clone(damage)
	for i := range damage {
		damage[i].Kind, damage[i].Name = o.Kind, o.Name
	}
	return damage
}

// A Report is what Verify or Salvage found.
type Report struct {
	Damage []Damage `json:"damage,omitempty"`
	// Blocks and Bytes count what was checked.
	Blocks int `json:"blocks"`
	Bytes  int `json:"bytes"`
	// Checkpoint is the newest one that is intact and that the run can go on from, or 0.
	Checkpoint int `json:"checkpoint,omitempty"`
	// PagesUnchecked says that a live writer committed too often for bbolt's own pages to be checked.
	PagesUnchecked bool `json:"pages_unchecked,omitempty"`

	shared map[string]int // places in Damage, by all that they say but where they are
}

// AddTo notes damage in a checkpoint, or in the head if that is 0. What several share is listed once.
// All the damage of one checkpoint is added before that of the next.
func AddTo(r *Report, checkpoint int, damage []Damage) {
	for _, d := range damage {
		i, ok := r.shared[d.String()]
		if !ok {
			i = len(r.Damage)
			if r.shared == nil {
				r.shared = map[string]int{}
			}
			r.shared[d.String()] = i
			r.Damage = append(r.Damage, d)
		}
		if checkpoint == 0 {
			r.Damage[i].Head = true
		} else if ids := &r.Damage[i].Checkpoints; len(*ids) == 0 || (*ids)[len(*ids)-1] != checkpoint {
			*ids = append(*ids, checkpoint)
		}
	}
}

// Merge adds the rows of a later block.
func Merge(d *Damage, more Damage) {
	d.Invariant, d.Detail = cmp.Or(d.Invariant, more.Invariant), cmp.Or(d.Detail, more.Detail)
	d.Keys = append(d.Keys, more.Keys[:min(len(more.Keys), MaxKeys-len(d.Keys))]...)
	for _, run := range more.Rows {
		AddRows(d, run[0], run[1]+1)
	}
}
