package sampler

import "github.com/samplestore/samplestore/internal/errs"

// maxCounted bounds the steps that Seek counts one by one.
const maxCounted = 1 << 28

// StepsPerEpoch returns the number of batches in an epoch, or 0 if that varies, as with MaxSamples.
func (s *Stream) StepsPerEpoch() int {
	if s.budget != nil || s.plan.uneven {
		return 0
	}
	return s.fixedSteps(s.plan.length)
}

func (s *Stream) fixedSteps(length int) int {
	if s.spec.Last == Drop {
		return length / s.spec.Batch
	}
	return (length + s.spec.Batch - 1) / s.spec.Batch
}

// Seek returns the position of a step, counted from 0 over all epochs. The step just after the last
// is allowed; a later one is an error. Seek takes constant time if StepsPerEpoch is known, and
// otherwise counts the batches before the step, up to 2^28 of them. A saved Position needs no Seek.
func (s *Stream) Seek(step int) (Position, error) {
	if step < 0 {
		return Position{}, errs.Invalidf("step is %d; steps count from 0", step)
	}
	steps := s.StepsPerEpoch()
	if steps == 0 {
		return s.walkTo(step)
	}
	at := Position{Step: step, Epoch: step / steps, Offset: step % steps * s.spec.Batch}
	if s.spec.Epochs > 0 && at.Epoch >= s.spec.Epochs && step > steps*s.spec.Epochs {
		return Position{}, pastTheEnd(step, steps*s.spec.Epochs)
	}
	if at.Epoch >= maxLength/s.plan.length {
		return Position{}, errs.Invalidf("step %d is outside the stream; give an earlier one", step)
	}
	return at, nil
}

func pastTheEnd(step, steps int) error {
	return errs.Invalidf("step %d is past the end, which comes after %d steps; give an earlier step or more epochs", step, steps)
}

func (s *Stream) walkTo(step int) (Position, error) {
	if step > maxCounted {
		return Position{}, errs.Invalidf("step %d is too far: these batches have to be counted, which is done up to step %d; "+
			"give an earlier step, or continue from a saved position", step, maxCounted)
	}
	var at Position
	for at.Step < step {
		if s.spec.Epochs > 0 && at.Epoch == s.spec.Epochs {
			return Position{}, pastTheEnd(step, at.Step)
		}
		if err := s.enter(at.Epoch); err != nil {
			return Position{}, err
		}
		if s.budget != nil {
			rows, err := s.budget.batch(at.Offset)
			if err != nil {
				return Position{}, err
			}
			at = s.after(at, len(rows))
		} else if steps := s.fixedSteps(s.length); at.Step+steps <= step {
			at = Position{Step: at.Step + steps, Epoch: at.Epoch + 1}
		} else {
			at = Position{Step: step, Epoch: at.Epoch, Offset: (step - at.Step) * s.spec.Batch}
		}
	}
	return at, nil
}
