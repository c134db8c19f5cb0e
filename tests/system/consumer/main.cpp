#include <bbview.h>

#include <iostream>

int main()
{
    std::cout << "bbview " << bbview_version() << '\n';
}
