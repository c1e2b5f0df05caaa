-- Asks a config's bindings about a change.
--
-- KEYS: where to store a change that is too large for the message.
-- ARGV: channel, message, the question's ID, how long to keep the change; its chunks, if any.
-- Returns {the number of connections that were asked}.

if #ARGV > 4 then
  redis.call('HSET', KEYS[1], 'id', ARGV[3])
  redis.call('PEXPIRE', KEYS[1], ARGV[4])
  for i = 5, #ARGV do redis.call('HSET', KEYS[1], tostring(i - 5), ARGV[i]) end
end
local receivers = redis.pcall('PUBLISH', ARGV[1], ARGV[2])
if type(receivers) ~= 'number' then
  refuse('publish ' .. (type(receivers) == 'table' and receivers.err or ''))
end
return {receivers}
