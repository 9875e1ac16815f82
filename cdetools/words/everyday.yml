# The actions that `cdelib ask` chooses from by default. THING stands for the object.
# No phrase names a class of the built-in world. An opposite has the same phrases in reverse.
open:
  before: &closed
    [a closed THING, a THING that is shut, closed drawers, closed, a shut front panel,
     a THING with its lid on, a capped THING]
  after: &opened
    [an open THING, a THING with its lid open, open drawers pulled out, opened, "a front panel swung open, showing the inside",
     a THING with its lid off, an uncapped THING]
close: {before: *opened, after: *closed}
turn_on:
  before: &unlit [a THING that is switched off, a light that is off, a black screen, "dark, unlit", no flame, an unlit THING]
  after: &lit
    [a THING that is switched on, a light that is on, a bright screen showing a picture, "glowing, lit", a burning flame, a glowing THING]
turn_off: {before: *lit, after: *unlit}
dirty:
  before: &spotless [a clean THING, clean, a spotless THING, a THING with a clean surface, a plain surface without any stain]
  after: &stained [a dirty THING, covered in mud spots, a stained THING, a THING with dirt on its surface, a surface with stains and smudges]
clean: {before: *stained, after: *spotless}
break:
  before: &intact [an intact THING, whole, smooth glass, an undamaged THING, in one piece]
  after: &broken [a broken THING, shattered into pieces, cracked glass, a cracked THING, broken shards]
repair: {before: *broken, after: *intact}
fill:
  before: &hollow [an empty glass, an empty jar, an empty basket]
  after: &full [a glass full of liquid, a full jar, a full basket]
empty: {before: *full, after: *hollow}
add:
  before: &bare [a bare surface, an empty spot on the floor, nothing there, an empty background]
  after: &placed [something lying on a surface, an item standing on the floor, a THING, a THING on a background]
remove: {before: *placed, after: *bare}
fold:
  before: &spread [a towel spread out flat, an unfolded shirt]
  after: &folded [a folded towel, a folded shirt]
unfold: {before: *folded, after: *spread}
knock_over:
  before: &upright [a can standing upright, a cone standing upright]
  after: &fallen [a can lying on its side, a cone that has fallen over]
stand_up: {before: *fallen, after: *upright}
tidy:
  before: &messy [a messy room, scattered clutter]
  after: &neat [a tidy room, neatly arranged things]
mess_up: {before: *neat, after: *messy}
cut:
  before: [a whole melon, a whole vegetable, a whole loaf]
  after: [a melon cut into pieces, a chopped vegetable, a sliced loaf]
peel:
  before: [an orange in its skin, an unpeeled vegetable]
  after: [a peeled orange, a peeled vegetable]
