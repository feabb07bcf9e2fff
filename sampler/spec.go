package sampler

import (
	"fmt"
	"slices"
	"strings"
)

// A Spec defines a stream of batches over any data.
type Spec struct {
	Order Order `json:"-"`
	// Batch is the number of rows in a batch, over all ranks together.
	Batch int    `json:"batch,omitempty"`
	Seed  uint64 `json:"seed"`
	// Epochs says when to stop, 0 for never. It has no effect on the batches, so it may change on resume.
	Epochs int `json:"epochs,omitempty"`
	// Last says what becomes of an epoch's last batch when too few rows are left to fill it.
	Last Last `json:"last,omitempty"`
}

// Last is a way to end an epoch that the batch size does not divide.
type Last int

const (
	// Short yields the rows that are left. Every rank takes the step, some perhaps with no rows.
	Short Last = 0
	// Drop leaves those rows out of the epoch.
	Drop Last = 1
	// Pad fills the batch with the epoch's first rows, and counts them in Draw.Padding.
	Pad Last = 2
)

var lastNames = []string{Short: "short", Drop: "drop", Pad: "pad"}

// MarshalText returns "short", "drop" or "pad".
func (l Last) MarshalText() ([]byte, error) {
	if l < Short || l > Pad {
		return nil, invalid("last is %d; use Short, Drop or Pad", int(l))
	}
	return []byte(lastNames[l]), nil
}

// UnmarshalText reads what MarshalText writes.
func (l *Last) UnmarshalText(text []byte) error {
	i := slices.Index(lastNames, strings.ToLower(string(text)))
	if i < 0 {
		return invalid("last is %q; use short, drop or pad", text)
	}
	*l = Last(i)
	return nil
}

func (l Last) String() string {
	if l < Short || l > Pad {
		return fmt.Sprint(int(l))
	}
	return lastNames[l]
}

// Version returns the version of the algorithms behind the spec. Save it with a Position, which
// means nothing under another version.
func (Spec) Version() int { return 1 }

// String returns the spec on one line, such as "pk(p=8 k=4) seed=7 epochs=3". Settings at their
// defaults are left out, and a long table is shown as its size and hash.
func (s Spec) String() string {
	return strings.TrimSpace(describeOrder(s.Order) + " " + joinSettings(settingsOf(s)))
}

// Diff names the settings in which other differs from s, as in "seed was 7, is now 8". It returns ""
// if they define the same batches, whatever their Epochs.
func (s Spec) Diff(other Spec) string {
	var diffs []string
	note := func(name, was, now string) {
		if was != now {
			diffs = append(diffs, fmt.Sprintf("%s was %s, is now %s", name, was, now))
		}
	}
	note("order", describeOrder(s.Order), describeOrder(other.Order))
	other.Epochs = s.Epochs
	now := settingsOf(other)
	for i, was := range settingsOf(s) {
		note(was.name, was.value, now[i].value)
	}
	return strings.Join(diffs, "; ")
}
