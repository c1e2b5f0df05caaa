-- Counts the subscribers of a channel on this server, by sending them an empty message.
--
-- KEYS: the service index.
-- ARGV: the channel.
-- Returns {the number of subscribers}, or {-1} from a replica, which commands are about to leave.

local written = redis.pcall('ZREM', KEYS[1], '') -- no such member exists
if type(written) == 'table' and string.find(written.err, 'READONLY ', 1, true) then return {-1} end
return {redis.call('PUBLISH', ARGV[1], '')}
