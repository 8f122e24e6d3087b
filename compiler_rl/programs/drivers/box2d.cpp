// Drops a pile of shapes, some of them joined, and prints where they come to
// lie.
#include <Box2D/Box2D.h>

#include <cstdio>
#include <cstdlib>

#include "opaque.h"

#ifndef __linux__ // The library's own versions would bring in exception
                  // handling.
void operator delete(void *block) noexcept { free(block); }
void operator delete(void *block, size_t) noexcept { free(block); }
extern "C" void __cxa_pure_virtual() { __builtin_trap(); }
#endif

static b2Body *add(b2World &world, const b2Shape &shape, b2BodyType type,
                   float x, float y) {
  b2BodyDef definition;
  definition.type = OPAQUE(type);
  definition.position.Set(x, y);
  b2Body *body = world.CreateBody(&definition);
  body->CreateFixture(OPAQUE(&shape), OPAQUE(1.f));
  return body;
}

int main() {
  b2World world(b2Vec2(OPAQUE(0.f), OPAQUE(-10.f)));
  const b2Vec2 bowl[] = {{-9, 6}, {-5, 0}, {5, 0}, {9, 6}};
  b2ChainShape ground;
  ground.CreateChain(OPAQUE(bowl), OPAQUE(4));
  add(world, ground, b2_staticBody, 0, 0);

  b2PolygonShape box;
  box.SetAsBox(OPAQUE(0.5f), OPAQUE(0.4f));
  b2CircleShape ball;
  ball.m_radius = OPAQUE(0.45f);
  b2Body *bodies[12];
  for (int i = 0; i < 12; ++i) {
    const b2Shape &shape = i % 2 ? static_cast<b2Shape &>(box) : ball;
    bodies[i] = add(world, shape, b2_dynamicBody, i % 4 * 1.3f - 2 + i * 0.05f,
                    2 + i / 4 * 1.5f);
  }
  b2RevoluteJointDef hinge;
  hinge.Initialize(bodies[0], bodies[1], bodies[0]->GetPosition());
  world.CreateJoint(OPAQUE(&hinge));
  b2DistanceJointDef rod;
  rod.Initialize(bodies[4], bodies[6], bodies[4]->GetPosition(),
                 bodies[6]->GetPosition());
  world.CreateJoint(OPAQUE(&rod));
  b2WeldJointDef weld;
  weld.Initialize(bodies[9], bodies[10], bodies[9]->GetPosition());
  world.CreateJoint(OPAQUE(&weld));

  for (int step = 0; step < 150; ++step)
    world.Step(OPAQUE(1 / 60.0f), OPAQUE(6), OPAQUE(2));
  for (b2Body *body : bodies)
    printf("%d %d\n", int(1000 * body->GetPosition().x),
           int(1000 * body->GetPosition().y));
}
