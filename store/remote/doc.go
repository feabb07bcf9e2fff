// Package remote keeps a copy of a store in S3-compatible object storage or in a folder.
//
// [Remote.Push] sends the blocks that the remote lacks and then publishes the new state in one
// step. [Remote.Pull] fetches the blocks that a file lacks, checks them, and commits in one step.
// Neither overwrites work that the other side does not have. [Remote.Prune] deletes what is no
// longer needed. Any of them may be interrupted, or run beside the others on any machine.
//
// That rests on four rules, with no lock and no clock:
//
//  1. No object is ever changed. The state with the highest generation is the remote's.
//  2. A state is written after all that it needs, as the generation after the one that it was
//     planned on, and only if that name is free. A writer that loses plans again.
//  3. A state needs only objects that the one before it needs, and objects that bear its writer's
//     role (push or prune) and that role's era: the last generation that the role published.
//  4. So an object that the newest state does not need, and whose era is over, is never needed again.
package remote
