package main

import (
	"math/rand/v2"

	"github.com/samplestore/samplestore/store"
)

const (
	batchSize    = 500
	learningRate = 0.003
)

// A sample is what a network should say in a view. Later iterations weigh more.
type sample struct {
	View      string     `msgpack:"view"`
	Target    [2]float64 `msgpack:"target"`
	Iteration int        `msgpack:"iteration"`
}

// Networks 0 and 1 learn how much each player regrets not having taken each
// action. The third learns the average of their play, which is the result.
const average = 2

// A solver has three networks, and for each a reservoir of what it is to learn.
type solver struct {
	networks [3]network
	memories [3]*store.Reservoir[sample]

	iteration int
	random    *rand.Rand
}

// iterate runs one iteration, from 1. Its chance comes from that number alone, so there is no generator to save.
func (s *solver) iterate(iteration int) error {
	s.iteration, s.random = iteration, rand.New(rand.NewPCG(*seed, uint64(iteration)))
	if iteration == 1 {
		for i := range s.networks {
			s.networks[i].randomize(s.random)
		}
	}
	for player := range 2 {
		for i := range *hands {
			if _, err := s.traverse(deals[i%len(deals)], player); err != nil {
				return err
			}
		}
		if err := s.fit(player); err != nil {
			return err
		}
	}
	return s.fit(average)
}

// traverse plays a hand out, trying each action of the player and one of the opponent's, and returns what the player wins.
func (s *solver) traverse(h hand, player int) (chips float64, err error) {
	if chips, over := h.payoff(player); over {
		return chips, nil
	}
	play := s.networks[h.player()].play(h.view())
	if h.player() != player {
		if err := s.memories[average].Add(sample{h.view(), play, s.iteration}); err != nil {
			return 0, err
		}
		if s.random.Float64() < play[0] {
			return s.traverse(h.after(0), player)
		}
		return s.traverse(h.after(1), player)
	}
	var wins [2]float64
	for action := range wins {
		if wins[action], err = s.traverse(h.after(action), player); err != nil {
			return 0, err
		}
		chips += play[action] * wins[action]
	}
	regrets := [2]float64{wins[0] - chips, wins[1] - chips}
	return chips, s.memories[player].Add(sample{h.view(), regrets, s.iteration})
}

// fit trains a network further on random batches from its reservoir, in ever smaller steps.
func (s *solver) fit(i int) error {
	batch := make([]sample, batchSize)
	for left := *batches; left > 0; left-- {
		if err := s.memories[i].Sample(batch); err != nil {
			return err
		}
		decay := float64(left) / float64(*batches)
		for _, sample := range batch {
			weight := float64(sample.Iteration) / float64(s.iteration)
			s.networks[i].learn(sample, learningRate*decay*decay*weight)
		}
	}
	return nil
}
