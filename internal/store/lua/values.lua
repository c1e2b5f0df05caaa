-- Reads values of a config, until the reply has the size of a chunk.
--
-- KEYS: the config's hash.
-- ARGV: the size of a chunk; then the keys.
-- Returns, for as many keys as fit: the last write, the value's size, and the value,
--       or '' if it is larger than a chunk.

local chunk = tonumber(ARGV[1])
local room, reply = chunk, {}
for i = 2, #ARGV do
  local size, text = redis.call('HSTRLEN', KEYS[1], 'k:' .. ARGV[i]), ''
  if size <= chunk then
    if size > room then break end
    room, text = room - size, redis.call('HGET', KEYS[1], 'k:' .. ARGV[i]) or ''
  end
  reply[#reply + 1] = {redis.call('HGET', KEYS[1], 'm:' .. ARGV[i]) or '', size, text}
end
return reply
