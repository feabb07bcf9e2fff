package state

import (
	"fmt"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/samplestore/samplestore/internal/ondisk"
)

// A Partial records what a pull left on the remote, so that a push can leave it there too.
type Partial struct {
	ID     uint64 `msgpack:"id"`     // a hash of the other fields and of the state pulled
	Within uint64 `msgpack:"within"` // the ID of the remote's own part, or 0

	Objects     []string `msgpack:"objects"`     // left out
	Checkpoints []int    `msgpack:"checkpoints"` // left out
	// Choice is the checkpoint that was asked for, if one was: "latest", an id, or from 0.1.0 a name.
	Choice string `msgpack:"choice"`
	// NoRun says that all checkpoints were left out, and the run state but for some objects.
	NoRun bool `msgpack:"no_run"`

	Head     ondisk.Hash `msgpack:"head"`      // as pulled
	LeftHead ondisk.Hash `msgpack:"left_head"` // the remote's
	// Spare is a checkpoint id, set aside for LeftHead in case a push replaces it.
	Spare int `msgpack:"spare"`
	// LeftPrepared says that LeftHead has changes which Resume would keep.
	LeftPrepared bool `msgpack:"left_prepared,omitempty"`
}

// Identity is 0 for a whole store.
func (p *Partial) Identity() uint64 {
	if p == nil {
		return 0
	}
	return p.ID
}

// Hash returns the id of a part of the state pulled. Equal pulls must get equal ids
// from every release, so the text that is hashed never changes.
func (p *Partial) Hash(pulled Branch) uint64 {
	spell := func(h ondisk.Hash) string {
		return "ondisk.Hash" + strings.TrimPrefix(fmt.Sprintf("%#v", h[:]), "[]byte")
	}
	const text = "store.part{ID:0x0, Within:%#x, Objects:%#v, Checkpoints:%#v, Choice:%q, NoRun:%t, Head:%s, LeftHead:%s, Spare:%d} {{} %d %d}"
	return xxh3.HashString(fmt.Sprintf(text,
		p.Within, p.Objects, p.Checkpoints, p.Choice, p.NoRun, spell(p.Head), spell(p.LeftHead), p.Spare, pulled.ID, pulled.Commits))
}
