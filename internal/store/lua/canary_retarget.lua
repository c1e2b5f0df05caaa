-- Gives a canary other targets.
--
-- ARGV, after the first three: its ID; the reference that it was read with; the target;
--       the chosen processes, packed.
-- Returns {'ok', version, event or ''}, {'canary ended'} or {'conflict'}.

requireWriter(config)
if isRetry() then return {'ok', before, ''} end
if not running(ARGV[4]) then return {'canary ended'} end
if canaryRef ~= ARGV[5] then return {'conflict'} end

admit(writes, true)
local event = announce('', {'canary', refID .. ' ' .. token})
inParts('HDEL', canary, chosenFields())
storeTarget(ARGV[6], ARGV[7])
keepToken()
recordChange(micros, '', canaryKeys())
return {'ok', after, event}
