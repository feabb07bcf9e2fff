package loader

import (
	"encoding/json"

	"github.com/samplestore/samplestore/internal/audit"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/state"
	"github.com/samplestore/samplestore/sampler"
)

type kind struct{ *audit.Checker }

// NewKind returns what checks and mends the saved loaders of a file.
func NewKind(checker *audit.Checker) audit.Kind { return kind{checker} }

func (kind) Traits() audit.Traits {
	return audit.Traits{Name: state.KindLoader, Home: audit.InHead}
}

func (v kind) Check(o state.Object) []audit.Damage {
	var spec sampler.Spec
	if err := json.Unmarshal(o.Position.Spec, &spec); err != nil {
		return audit.Of(o, []audit.Damage{audit.Broken(audit.InvariantLoaders, "its spec: %v", err)})
	}
	return audit.Of(o, v.Once(o.Manifest, func() []audit.Damage { return v.checkRecipe(o.Manifest, spec) }))
}

func (v kind) checkRecipe(ref blocks.Ref, spec sampler.Spec) []audit.Damage {
	const what = "its stored subset or weights"
	var r recipe
	if damage := v.CheckManifest(what, ref, &r); damage != nil {
		return damage
	}
	pieces, _ := v.File.Children(ref)
	if damage := v.CheckBlocks(what, pieces...); damage != nil {
		return damage
	}
	tables, err := readPieces(v.File, r.Tables)
	if v.Damaged(err) || v.Err != nil {
		return nil
	}
	if _, err := attachTables(spec, tables); err != nil {
		return []audit.Damage{audit.Broken(audit.InvariantLoaders, "%s: %v", what, err)}
	}
	return nil
}

// Mend drops the recipe.
func (kind) Mend(_ *audit.Mender, o state.Object, damage []audit.Damage) audit.Mended {
	o.Manifest = blocks.Ref{}
	damage = audit.Lost(damage, "its position is kept, and opening the loader stores the rest again")
	return audit.Mended{Objects: []state.Object{o}, Damage: damage, Resumable: true}
}
