-- Tries commands as rollcall's scripts run them, and removes what they make.
-- KEYS: a key that does not exist.
-- ARGV: commands, with spaces between their words and KEY for the key.
-- Returns for each its error, or ''.
local errors = {}
for i, command in ipairs(ARGV) do
  local words = {}
  for word in string.gmatch(command, '%S+') do
    words[#words + 1] = word == 'KEY' and KEYS[1] or word
  end
  local reply = redis.pcall(unpack(words))
  errors[i] = type(reply) == 'table' and reply.err or ''
  redis.pcall('DEL', KEYS[1])
end
return errors
