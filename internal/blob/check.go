package blob

import (
	"github.com/samplestore/samplestore/internal/audit"
	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/internal/state"
)

// The object of this kind is a checkpoint's whole list of blobs.
type kind struct{ *audit.Checker }

// NewKind returns what checks and mends the blobs of a file.
func NewKind(checker *audit.Checker) audit.Kind { return kind{checker} }

func (kind) Traits() audit.Traits {
	return audit.Traits{Name: state.KindBlob, Home: audit.InCheckpoint, Marker: "pieces"}
}

func (v kind) Check(o state.Object) []audit.Damage {
	return v.Once(o.Manifest, func() []audit.Damage {
		var list []Blob
		damage := v.CheckManifest("the list of blobs", o.Manifest, &list)
		for _, b := range list {
			damage = append(damage, v.checkBlob(b)...)
		}
		return damage
	})
}

func (v kind) checkBlob(b Blob) []audit.Damage {
	size := b.Pieces.Bytes() - len(b.Pieces)*ondisk.HeaderSize
	damage := append(v.CheckBlocks("a piece", b.Pieces...), audit.Disagree(audit.InvariantBlobs, "its size", b.Size, size)...)
	if size == 0 {
		damage = append(damage, audit.Broken(audit.InvariantBlobs, "it is empty"))
	}
	return audit.Of(state.Object{Kind: state.KindBlob, Name: b.Name}, damage)
}

// Mend keeps the blobs that are whole.
func (v kind) Mend(to *audit.Mender, o state.Object, _ []audit.Damage) audit.Mended {
	var list, kept []Blob
	result := audit.Mended{Damage: audit.Lost(v.CheckManifest("the list of blobs", o.Manifest, &list), "its blobs are lost")}
	for _, b := range list {
		if damage := v.checkBlob(b); len(damage) > 0 {
			result.Damage = append(result.Damage, audit.Lost(damage, "the blob is lost")...)
			continue
		}
		for _, piece := range b.Pieces {
			to.Keep(piece)
		}
		kept = append(kept, b)
	}
	if kept != nil {
		o.Manifest = to.Put(kept)
		result.Objects = []state.Object{o}
	}
	return result
}
