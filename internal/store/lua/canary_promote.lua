-- Applies a canary's change as one revision, and ends the canary.
--
-- Its own arguments: the canary's ID, and the reference that it was read with.
-- Returns what apply does, or {'canary ended'}.

if repeated then return repeated end
if not running(extra[1]) then return {'canary ended'} end
if canaryRef ~= extra[2] then return {'conflict'} end

local result = apply('promote')
if result[1] ~= 'ok' then return result end
-- The revision comes before the canary's end. The other way round, its targets would go back to the old values for a moment.
before, after = advance(result[2], token)
clearCanary()
return {'ok', after, result[3], result[4]}
