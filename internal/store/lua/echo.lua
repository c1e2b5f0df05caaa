-- Counts the subscribers of a channel on this server, by sending them an empty message.
--
-- KEYS: the service index, which only leads a cluster client to the master.
-- ARGV: the channel.
-- Returns {the number of subscribers}.

return {redis.call('PUBLISH', ARGV[1], '')}
